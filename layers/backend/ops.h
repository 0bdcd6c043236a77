#pragma once

#include <cstdint>
#include <variant>

#include "layers/backend/step_data.h"
#include "layers/backend/tensor.h"

/// Everything that a back end has to compute. An operation is a plain description of its
/// arguments, which `Stream::run` checks and then hands to the device.
///
/// Tensors have the working type (bf16, fp16 or fp32) unless marked `fp32` (see `accumulator_of`)
/// or `int`. Arithmetic is fp32 throughout. Any tensor may be a strided slice, and results are the
/// same from run to run. B is the batch, H the units, S the source length and T the time steps.
namespace baton::op {

// ---- Matrices -----------------------------------------------------------------------------------

struct Zero {
  Tensor to;  ///< Any type.
};

/// to[r] = addend[r] + dropout(from[rows[r]]), converting between any floating-point types. Ints
/// are copied to ints, without addend or dropout. This is also the embedding look-up.
struct Copy {
  Tensor from;
  Tensor to;
  Tensor rows;    ///< Optional, int [1, to.rows]. A negative entry reads as a row of zeros.
  Tensor addend;  ///< Optional, of the type of `to`, which it may be.
  Dropout dropout;
  bool mask_follows_source = false;  ///< The mask's row is rows[r] and not r.
  bool sparse = false;               ///< A negative entry of `rows` leaves to[r] as it is.
};

/// c = a b, or c += a b. `a` and `b` have the working type; `c` has that or fp32.
struct Gemm {
  Tensor a;
  Tensor b;
  Tensor c;
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;
};

/// to = the sum of the rows of `from`.
struct SumRows {
  Tensor from;  ///< Working or fp32.
  Tensor to;    ///< Fp32 [1, cols].
  bool accumulate = false;
};

/// to[g] = the sum of from[order[i]] for starts[g] <= i < starts[g + 1]: an embedding's gradient.
struct SumGroups {
  Tensor from;
  Tensor order;   ///< Int [1, from.rows].
  Tensor starts;  ///< Int [1, to.rows + 1].
  Tensor to;      ///< Fp32 [groups, cols].
  bool accumulate = false;
};

/// total = the sum of all elements, or of their squares.
struct Total {
  Tensor from;              ///< Fp32, contiguous.
  double* total = nullptr;  ///< On the device.
  bool squares = false;
  bool accumulate = false;
};

// ---- LSTM ---------------------------------------------------------------------------------------
// The 4H gates are ordered input, forget, candidate, output:
//   c' = sigmoid(f + forget_bias) c + sigmoid(i) tanh(g),  h' = sigmoid(o) tanh(c').
// At positions past a sentence's length, c stays as it is, h is zero and gates have no gradient.

/// What forward leaves behind for backward at one position.
struct Cell {
  Tensor gates;    ///< [B, 4H], after their sigmoid or tanh. Zero past a sentence's length.
  Tensor before;   ///< Fp32 [B, H]: c.
  Tensor after;    ///< Fp32 [B, H]: c'. In forward it may be `before`.
  Tensor lengths;  ///< Optional, int [1, B].
  std::int32_t position = 0;
};

/// One position of one layer: gates = input weights^T + bias, then the cell.
struct LstmStep {
  Tensor input;    ///< [B, K]
  Tensor weights;  ///< [4H, K]
  Tensor bias;     ///< [1, 4H]
  float forget_bias = 0;
  Cell cell;
  bool add_gates = false;  ///< `cell.gates` holds a further term of the sum on entry.
  Tensor hidden;           ///< Out [B, H]: h'. It does not overlap `input`.
  Tensor residual;         ///< Optional [B, H].
  Tensor output;           ///< Optional out [B, H]: h' + residual.
  Tensor dropped;          ///< Optional out [B, H]: dropout(h' + residual).
  Dropout dropout;
};

/// The gradient of h' is d_output + dropout((above weights)[:, :H]) + d_recurrent, each term being
/// optional. From it, `cell.gates` is overwritten by the gradient before the nonlinearities.
struct LstmStepBackward {
  Tensor above;    ///< Optional [B, K]: the gradient of a product that read this layer's output.
  Tensor weights;  ///< [K, H + E], that product's weights.
  Tensor product;  ///< [B, H + E]. The last E columns get their share; the rest is scratch.
  Dropout dropout;
  Tensor d_output;     ///< Optional [B, H].
  Tensor d_residual;   ///< Optional out [B, H]: the first two terms. It may be `d_output`.
  Tensor d_recurrent;  ///< Optional [B, H]. It does not overlap `product`.
  Cell cell;
  Tensor d_cell;  ///< Fp32 [B, H]: the gradient of c' on entry, and of c afterwards.
};

/// One layer over T positions. Its three passes take the same arguments.
struct LstmSequence {
  std::int64_t batch = 0;
  Tensor input;    ///< [T B, I]
  Tensor weights;  ///< [4H, I + H], over the input and then h.
  Tensor bias;     ///< [1, 4H]
  float forget_bias = 0;
  Tensor lengths;  ///< Optional, int [1, B].
  Tensor hidden;   ///< Contiguous [(T + 1) B, H]. The caller puts the first h in the first B rows.
  Tensor first_cell;  ///< Optional, fp32 [B, H]. Zero if absent.
  bool training = false;
  void* reserve = nullptr;  ///< `Device::lstm_reserve_bytes`, kept untouched between the passes.
  /// Optional where `DeviceInfo::separate_gates`: contiguous [T B, 4H], kept like the reserve. It
  /// lets one LstmWeightGradient cover positions that ran in several slices.
  Tensor gates;

  std::int64_t time() const { return input.rows / batch; }
  std::int64_t units() const { return hidden.cols; }
};

/// Fills the rest of `layer.hidden`.
struct LstmForward {
  LstmSequence layer;
  Tensor last_cell;  ///< Optional out, fp32 [B, H].
};

struct LstmBackward {
  LstmSequence layer;
  Tensor d_hidden;        ///< Contiguous [T B, H]. It must be zero past a sentence's length.
  Tensor d_last_cell;     ///< Optional, fp32 [B, H].
  Tensor d_input;         ///< Out, contiguous [T B, I].
  Tensor d_first_hidden;  ///< Optional out [B, H].
  Tensor d_first_cell;    ///< Optional out, fp32 [B, H].
};

/// Follows LstmBackward.
struct LstmWeightGradient {
  LstmSequence layer;
  Tensor d_weights;  ///< Fp32 [4H, I + H].
  Tensor d_bias;     ///< Fp32 [1, 4H].
  bool accumulate = false;
};

// ---- Other cells --------------------------------------------------------------------------------
// Their GEMMs are ordinary ones, and these are the steps in between.

/// The GRU's gates are r, u, n and r h, and its c is h again:
///   r, u = sigmoid(sums + bias),  n = tanh(sum + bias),  h' = c' = u c + (1 - u) n.
/// This finishes r and u, and fills r h.
struct GruGates {
  Tensor bias;      ///< [1, 2H]
  Tensor previous;  ///< [B, H]: h.
};

/// Finishes n and the state.
struct GruState {
  Tensor bias;    ///< [1, H]
  Tensor hidden;  ///< Out [B, H]: h'.
};

/// Overwrites u and n with the gradients of their sums.
struct GruStateBackward {
  Tensor d_hidden;  ///< [B, H]
  Tensor d_cell;    ///< As in LstmStepBackward.
};

/// Overwrites r with the gradient of its sum.
struct GruGatesBackward {
  Tensor previous;    ///< [B, H]
  Tensor d_previous;  ///< [B, H]: the gradient of r h on entry, and h's share of it afterwards.
};

inline constexpr int kNorms = 5;
inline constexpr float kNormEpsilon = 1e-12F;

/// An LSTM in which each gate's sums, and then c', become gain (x - mean) / sqrt(variance +
/// kNormEpsilon) + shift. `gates` keeps the sums, and backward normalises them again. Where the
/// variance is below epsilon, as when a layer reads only zeros, no gradient passes: it would be
/// multiplied by a million.
struct LayerNorms {
  Tensor gain;   ///< [1, 5H]: the four gates, and then c'.
  Tensor shift;  ///< Likewise.
  float forget_bias = 0;
  Tensor scratch;  ///< Fp32 [B, 10H].
};

struct LayerNormLstm {
  LayerNorms norms;
  Tensor hidden;  ///< Out [B, H]: h'.
};

/// Overwrites the gates with their gradient.
struct LayerNormLstmBackward {
  LayerNorms norms;
  Tensor d_hidden;  ///< [B, H]
  Tensor d_cell;    ///< As in LstmStepBackward.
  Tensor
      d_vectors;  ///< Fp32 [B, 10H]. Each sentence adds to the gain's gradient, then the shift's.
};

/// One of these at one position. Past a sentence's length, they act as the LSTM does, except that
/// forward leaves the gates that it would have finished as they are.
struct CellMath {
  Cell cell;
  std::variant<GruGates, GruState, GruStateBackward, GruGatesBackward, LayerNormLstm,
               LayerNormLstmBackward>
      work;
};

// ---- Attention ----------------------------------------------------------------------------------

/// A query q scores a key k as the sum over units of w k q, or if additive of w tanh(k + q).
struct Memory {
  Tensor keys;           ///< [S B, H]
  Tensor values;         ///< [S B, W]
  Tensor lengths;        ///< Int [1, B]. A length of zero gives a context of zeros.
  Tensor score_weights;  ///< Fp32 [1, H]: w.
  bool additive = false;

  std::int64_t batch() const { return lengths.cols; }
  std::int64_t length() const { return keys.rows / lengths.cols; }
};

/// One position. There are R = B x beam queries, and row r looks at sentence r / beam.
struct Attend {
  Memory memory;
  Tensor query;      ///< [R, H]
  Tensor alignment;  ///< Out, fp32 [R, S]: the softmax of the scores, zero past the length.
  Tensor addend;     ///< Optional [R, W]. It may be `context`.
  Tensor context;    ///< Out [R, W]: addend + alignment values.
  Tensor dropped;    ///< Optional out [R, W]: dropout(context).
  Dropout dropout;
};

/// The part of the gradient that the next position back needs.
struct AttendBackward {
  Memory memory;
  Tensor query;      ///< [B, H]
  Tensor alignment;  ///< Fp32 [B, S].
  Tensor d_context;  ///< [B, W]. dropout(d_dropped) is added to it first.
  Tensor d_dropped;  ///< Optional [B, W].
  Dropout dropout;
  Tensor d_scores;  ///< Out, fp32 [B, S], zero past the length.
  Tensor addend;    ///< Optional [B, H].
  Tensor d_query;   ///< Out [B, H]: addend + the query's gradient.
};

/// The rest of it, for all T positions at once.
struct MemoryBackward {
  Memory memory;
  Tensor queries;          ///< [T B, H]
  Tensor alignments;       ///< Fp32 [T B, S].
  Tensor d_scores;         ///< Fp32 [T B, S].
  Tensor d_contexts;       ///< [T B, W]
  Tensor d_keys;           ///< Out [S B, H], zero past the length.
  Tensor d_values;         ///< Out [S B, W], likewise.
  Tensor d_score_weights;  ///< Out, fp32 [B, H]: each sentence's share.
};

/// The mean of the alignments of several heads.
struct MeanOfHeads {
  Tensor alignments;  ///< Fp32 [R, heads x S].
  Tensor mean;        ///< Out, fp32 [R, S].
};

/// w = gain direction, where an absent factor is 1. With both, w = gain direction / |direction|.
struct ScoreWeights {
  Tensor direction;  ///< Optional [1, H].
  Tensor gain;       ///< Optional [1, 1].
  Tensor weights;    ///< Out, fp32 [1, H].
};

struct ScoreWeightsBackward {
  Tensor direction;
  Tensor gain;
  Tensor d_weights;    ///< Fp32 [1, H].
  Tensor d_direction;  ///< Fp32, present with `direction`.
  Tensor d_gain;       ///< Fp32, present with `gain`.
  bool accumulate = false;
};

// ---- Loss and update ----------------------------------------------------------------------------

/// losses[r] = -log softmax(logits[r, :vocabulary])[labels[r]], or zero for a negative label.
/// With `step`, logits are overwritten by the gradient of loss_weight x loss_scale x the sum of
/// the losses, which is zero in the columns of padding. Smoothing changes that gradient alone: it
/// takes that share from the label, and spreads it evenly over the whole vocabulary.
struct CrossEntropy {
  Tensor logits;  ///< [N, vocabulary + padding]
  std::int64_t vocabulary = 0;
  Tensor labels;                      ///< Int [1, N].
  Tensor losses;                      ///< Out, fp32 [1, N].
  const StepInputs* step = nullptr;   ///< Optional.
  const TrainState* state = nullptr;  ///< Present with `step`.
  float label_smoothing = 0;
};

/// CrossEntropy over a vocabulary that is split among shards takes three operations. They pass on
/// three sums for each row: the largest logit m, the sum of exp(logit - m), and the label's logit.
inline constexpr std::int64_t kRowSums = 3;
/// With four sums, rows 2k and 2k + 1 are twins: two passes over one token, with one label. The
/// fourth is the sum of exp(logit - m) (logit - the twin's logit), and each has half of the loss.
inline constexpr std::int64_t kPairSums = 4;

/// One shard's logits, which are those of the words `first_word` to `first_word + words`.
struct LogitShard {
  Tensor logits;  ///< [N, words + padding]
  std::int64_t first_word = 0;
  std::int64_t words = 0;
  Tensor labels;  ///< Int [1, N], counted in the whole vocabulary.
};

/// A label outside the shard counts as a logit of zero.
struct ShardSums {
  LogitShard shard;
  Tensor sums;  ///< Out, fp32 [N, 3 or 4].
};

/// From each of K shards' sums to those of the whole vocabulary, and CrossEntropy's losses.
struct JoinShards {
  Tensor parts;   ///< Fp32 [N, K x the columns of `sums`]. With one shard, it may be `sums`.
  Tensor labels;  ///< Int [1, N].
  Tensor sums;    ///< Out, fp32 [N, 3 or 4].
  Tensor losses;  ///< Out, fp32 [1, N].
};

/// Overwrites a shard's logits with their gradient, as CrossEntropy does.
struct ShardGradient {
  LogitShard shard;
  Tensor sums;  ///< Fp32 [N, 3], of the whole vocabulary.
  std::int64_t vocabulary = 0;
  const StepInputs* step = nullptr;
  const TrainState* state = nullptr;
  float label_smoothing = 0;
};

/// ShardGradient for twins with the distributions p and q, whose loss together is
///   (CE(p) + CE(q) + weight (KL(p, q) + KL(q, p)) / 2) / 2.
struct PairGradient {
  ShardGradient plain;  ///< With four sums.
  float weight = 0;
};

/// Calls `prepare_update` with the sum of `squares`.
struct PrepareUpdate {
  Tensor squares;  ///< fp64 [1, n]
  TrainState* state = nullptr;
  float max_norm = 0;
  bool dynamic_scale = false;
  Adam adam;
};

/// With g = gradient x gradient_factor, and nothing done if the update is skipped:
///   SGD:   master -= rate g
///   Adam:  m = b1 m + (1 - b1) g,  v = b2 v + (1 - b2) g g,
///          master -= rate adam_correction m / (sqrt(v) + epsilon)
/// Before that, master -= rate weight_decay master. After it, average += average_weight (master -
/// average). All tensors are contiguous.
struct Update {
  Optimizer optimizer = Optimizer::kSgd;
  Tensor master;    ///< Fp32 [rows, cols].
  Tensor weights;   ///< Optional out: the rows of `master` that changed, in the working type.
  Tensor gradient;  ///< Fp32, shaped like `master`, or [n, cols] with `rows`.
  /// Optional, int [1, n]: the row that each row of the gradient belongs to, ascending and then
  /// filled up with -1. The gradient of every other row is zero.
  Tensor rows;
  Tensor first_moment;   ///< For Adam, like `master`.
  Tensor second_moment;  ///< For Adam, like `master`.
  const StepInputs* step = nullptr;
  const TrainState* state = nullptr;
  Adam adam;
  float weight_decay = 0;
  Tensor average;  ///< Optional, like `master`.

  /// Whether rows that have no gradient change too.
  bool moves_every_row() const {
    return optimizer == Optimizer::kAdam || weight_decay != 0 || static_cast<bool>(average);
  }
};

/// to[i] = scale x random::draw(distribution, key, first_index + i), multiplied in fp32.
struct Draw {
  Tensor to;  ///< Fp32, contiguous.
  random::Distribution distribution = random::Distribution::kConstant;
  float scale = 0;
  std::uint64_t key = 0;
  std::int64_t first_index = 0;
};

// ---- Search -------------------------------------------------------------------------------------

/// mixture = log(weight softmax(logits)), or with `accumulate` the log of that plus exp(mixture):
/// an ensemble's log-probabilities. The columns of padding get minus infinity.
struct MixWords {
  Tensor logits;  ///< [R, vocabulary + padding]
  std::int64_t vocabulary = 0;
  float weight = 1;
  Tensor mixture;  ///< Fp32, shaped like `logits`.
  bool accumulate = false;
};

/// The k likeliest words of each row, best first, the lower id first on a tie. If the vocabulary
/// has fewer, the rest are word 0 at minus infinity.
///
/// With a temperature, words are ranked by logit / temperature + random::gumbel(row key, word), so
/// the first is a sample. The row key is derive(derive(key, streams[r]), positions[r]).
struct TopWords {
  Tensor logits;  ///< Working or fp32 [R, vocabulary + padding].
  std::int64_t vocabulary = 0;
  Tensor words;      ///< Out, int [R, k].
  Tensor log_probs;  ///< Out, fp32 [R, k], from the softmax of the plain logits.
  float temperature = 0;
  std::uint64_t key = 0;
  Tensor streams;    ///< With a temperature: int [1, R].
  Tensor positions;  ///< With a temperature: int [1, R].
};

/// One step of beam search over B sentences with K hypotheses each, in R = B K rows.
///
/// An open hypothesis offers its k candidates, each one longer. A candidate is finished if its word
/// is `end_word` or its length reaches the sentence's cap. Its score is log_prob / ((5 + length) /
/// 6)^length_penalty; if it is finished, coverage_penalty x the sum over the source of
/// log(clamp(coverage, 1e-10, 1)) is added. A finished hypothesis offers itself, with `end_word`.
/// The K best offers are kept, best first, the earlier (row, candidate) first on a tie.
///
/// Nothing changes once positions[b] has reached the rows of the history, except that parents
/// become the rows themselves.
struct AdvanceBeams {
  Tensor candidate_words;      ///< Int [R, k].
  Tensor candidate_log_probs;  ///< Fp32 [R, k].
  Tensor caps;                 ///< Int [1, B].
  std::int32_t end_word = 0;
  float length_penalty = 0;
  float coverage_penalty = 0;
  Tensor coverage;        ///< With that penalty: fp32 [R, S], attention summed up to this step.
  Tensor source_lengths;  ///< With that penalty: int [1, B].

  Tensor positions;  ///< In and out, int [1, B]: steps taken. Goes up by one.
  Tensor log_probs;  ///< In and out, fp32 [1, R]. Minus infinity marks an unused hypothesis.
  Tensor scores;     ///< In and out, fp32 [1, R].
  Tensor lengths;    ///< In and out, int [1, R], counting `end_word`.
  Tensor finished;   ///< In and out, int [1, R]. An offer at minus infinity is finished too.

  Tensor words;           ///< Out, int [1, R].
  Tensor parents;         ///< Out, int [1, R]: the row that each hypothesis came from.
  Tensor word_history;    ///< Int [steps, R]. Row positions[b] gets `words`.
  Tensor parent_history;  ///< Int [steps, R]. Likewise `parents`.
};

/// TopWords for a search that is under control. Row r is a hypothesis of sentence r / (R / B).
///
/// A row of `requirements` holds phrases, each its length and then its words: a prefix, which may
/// be empty, and then terms, up to a length of zero or the row's end. A term is met once the
/// hypothesis holds it. Its next word is the one after the longest start of it that ends the
/// hypothesis.
///
/// While the prefix lasts, its next word is the only candidate. Once the cap is at most one more
/// than the length plus all unmet terms, the only one is the next word of the unmet term that is
/// furthest on, the first on a tie. Otherwise there are two kinds of candidate:
///   - The first columns are as in TopWords, but without `end_word` while a term is unmet or the
///     length is below `min_length`, and without words that would repeat an n-gram. With a
///     temperature, a word also needs fewer than `top_k` likelier ones, and then less than `top_p`
///     of the remaining probability (at that temperature) in likelier ones.
///   - The last `terms` columns have the next word of each unmet term, unless an earlier column
///   has.
/// A column without a candidate has word 0 at minus infinity.
struct SteerWords {
  TopWords top;       ///< Words that are left out may be overwritten in its logits.
  Tensor lengths;     ///< Int [1, R], at most L.
  Tensor last_words;  ///< Int [1, R].
  Tensor
      history;  ///< Int [R, L]: each hypothesis. Its last word is first put in from `last_words`.
  Tensor caps;  ///< Int [1, B].
  Tensor requirements;     ///< Optional, int [B, W].
  std::int32_t terms = 0;  ///< The most that a sentence has.
  /// With terms: out, int, shaped like `top.words`. For the hypothesis with that column's word, the
  /// words of the met terms plus the longest start of an unmet one that ends it.
  Tensor banks;
  std::int32_t end_word = 0;
  std::int32_t min_length = 0;
  std::int32_t ngram = 0;  ///< Zero allows any repeat.
  std::int32_t top_k = 0;  ///< Zero is all.
  float top_p = 1;
};

/// Dynamic beam allocation: leaves K of a sentence's offers to the AdvanceBeams that follows, so
/// that hypotheses which have paid for required terms are not crowded out by those which have not.
///
/// Finished hypotheses form a bank above all others. From the highest bank to the lowest, and then
/// round again, each keeps its best remaining offer above minus infinity, the earlier on a tie. The
/// coverage penalty of candidates is left out of that. All other offers become minus infinity.
struct ShareBeams {
  static constexpr std::int32_t kMaxBank = 4000;
  static constexpr std::int32_t kMaxOffers = 1 << 20;  ///< For one sentence.

  std::int64_t sentences = 0;
  Tensor candidate_log_probs;  ///< In and out, fp32 [R, k].
  Tensor banks;                ///< Int [R, k], from 0 to kMaxBank. Kept offers get -1.
  Tensor log_probs;            ///< In and out. This and the rest are as in AdvanceBeams.
  Tensor scores;               ///< In and out.
  Tensor lengths;
  Tensor finished;
  float length_penalty = 0;
};

/// Holds the stream for a while, as a slow link would.
struct Delay {
  double seconds = 0;
};

using Any =
    std::variant<Zero, Copy, Gemm, SumRows, SumGroups, Total, LstmStep, LstmStepBackward,
                 LstmForward, LstmBackward, LstmWeightGradient, Attend, AttendBackward,
                 MemoryBackward, ScoreWeights, ScoreWeightsBackward, CrossEntropy, PrepareUpdate,
                 Update, Draw, TopWords, AdvanceBeams, Delay, MixWords, SteerWords, ShareBeams,
                 ShardSums, JoinShards, ShardGradient, CellMath, MeanOfHeads, PairGradient>;

/// Throws std::invalid_argument if shapes or types do not fit together.
void check(const Any& operation);

}  // namespace baton::op
