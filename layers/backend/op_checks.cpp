#include <fmt/format.h>

#include <stdexcept>

#include "layers/backend/ops.h"

namespace baton::op {
namespace {

constexpr DType kInt = DType::kI32;

/// Compares the arguments of one operation with what they should be.
class Checker {
 public:
  explicit Checker(const char* operation) : operation_(operation) {}

  void that(bool holds, const char* what) const {
    if (!holds) throw std::invalid_argument(fmt::format("{}: {}", operation_, what));
  }

  void is(const char* name, const Tensor& tensor, DType type, std::int64_t rows,
          std::int64_t cols) const {
    if (tensor && tensor.type == type && tensor.rows == rows && tensor.cols == cols) return;
    throw std::invalid_argument(fmt::format("{}: {} should be {}[{}, {}], but is {}", operation_,
                                            name, name_of(type), rows, cols, tensor.describe()));
  }

  void optional(const char* name, const Tensor& tensor, DType type, std::int64_t rows,
                std::int64_t cols) const {
    if (tensor) is(name, tensor, type, rows, cols);
  }

  void dropout(const Dropout& dropout) const {
    that(dropout.rate >= 0 && dropout.rate < 1, "the dropout rate must lie in [0, 1)");
    that(dropout.rate == 0 ||
             (dropout.step != nullptr && dropout.sentences != nullptr && dropout.batch > 0),
         "dropout needs its step and its sentences");
  }

  void cell(const Cell& cell) const {
    const std::int64_t batch = cell.gates.rows;
    const std::int64_t units = cell.after.cols;
    is("gates", cell.gates, cell.gates.type, batch, 4 * units);
    is("the cell before", cell.before, accumulator_of(cell.gates.type), batch, units);
    is("the cell after", cell.after, accumulator_of(cell.gates.type), batch, units);
    optional("lengths", cell.lengths, kInt, 1, batch);
  }

  void layer(const LstmSequence& layer) const {
    that(layer.input && layer.batch > 0 && layer.input.rows > 0 &&
             layer.input.rows % layer.batch == 0,
         "the input must be a whole number of positions");
    const DType work = layer.input.type;
    const std::int64_t units = layer.units();
    is("weights", layer.weights, work, 4 * units, layer.input.cols + units);
    is("bias", layer.bias, work, 1, 4 * units);
    is("hidden", layer.hidden, work, layer.input.rows + layer.batch, units);
    optional("lengths", layer.lengths, kInt, 1, layer.batch);
    optional("first_cell", layer.first_cell, accumulator_of(work), layer.batch, units);
    that(layer.hidden.contiguous(), "hidden must be contiguous");
    optional("gates", layer.gates, work, layer.input.rows, 4 * units);
    that(layer.gates.contiguous(), "gates must be contiguous");
    that(layer.reserve != nullptr, "the reserve is missing");
  }

  void memory(const Memory& memory) const {
    is("lengths", memory.lengths, kInt, 1, memory.lengths.cols);
    that(memory.keys && memory.batch() > 0 && memory.keys.rows % memory.batch() == 0,
         "the keys must be a whole number of positions");
    is("values", memory.values, memory.keys.type, memory.keys.rows, memory.values.cols);
    is("score_weights", memory.score_weights, accumulator_of(memory.keys.type), 1,
       memory.keys.cols);
  }

  void logits(const Tensor& logits, std::int64_t vocabulary) const {
    that(logits && vocabulary > 0 && vocabulary <= logits.cols,
         "the logits must cover the vocabulary");
  }

  void shard(const LogitShard& shard, const Tensor& sums) const {
    logits(shard.logits, shard.words);
    that(shard.first_word >= 0, "the first word must not be negative");
    is("labels", shard.labels, kInt, 1, shard.logits.rows);
    row_sums(sums, accumulator_of(shard.logits.type), shard.logits.rows);
  }

  void row_sums(const Tensor& sums, DType type, std::int64_t rows) const {
    is("sums", sums, type, rows, sums.cols == kPairSums ? kPairSums : kRowSums);
    that(sums.cols != kPairSums || rows % 2 == 0, "every row needs its twin");
  }

 private:
  const char* operation_;
};

void check_one(const Zero& op) {
  Checker("Zero").that(static_cast<bool>(op.to), "the target is missing");
}

void check_one(const Copy& op) {
  const Checker check("Copy");
  check.that(static_cast<bool>(op.to), "the target is missing");
  check.is("from", op.from, op.from.type, op.rows ? op.from.rows : op.to.rows, op.to.cols);
  check.optional("rows", op.rows, kInt, 1, op.to.rows);
  check.optional("addend", op.addend, op.to.type, op.to.rows, op.to.cols);
  check.dropout(op.dropout);
  check.that(!op.sparse || op.rows, "a sparse copy needs rows");
  if (op.from.type == kInt || op.to.type == kInt) {
    check.that(op.from.type == op.to.type && !op.addend && op.dropout.rate == 0,
               "ints can only be copied as they are");
  }
}

void check_one(const Gemm& op) {
  const Checker check("Gemm");
  check.that(op.a && op.c, "an operand is missing");
  const std::int64_t rows = op.transpose_a ? op.a.cols : op.a.rows;
  const std::int64_t depth = op.transpose_a ? op.a.rows : op.a.cols;
  check.is("b", op.b, op.a.type, op.transpose_b ? op.c.cols : depth,
           op.transpose_b ? depth : op.c.cols);
  check.is("c", op.c, op.c.type == op.a.type ? op.a.type : accumulator_of(op.a.type), rows,
           op.c.cols);
}

void check_one(const SumRows& op) {
  Checker("SumRows").is("to", op.to, accumulator_of(op.from.type), 1, op.from.cols);
}

void check_one(const SumGroups& op) {
  const Checker check("SumGroups");
  check.is("order", op.order, kInt, 1, op.from.rows);
  check.is("starts", op.starts, kInt, 1, op.to.rows + 1);
  check.is("to", op.to, accumulator_of(op.from.type), op.to.rows, op.from.cols);
}

void check_one(const Total& op) {
  const Checker check("Total");
  check.is("from", op.from, accumulator_of(op.from.type), op.from.rows, op.from.cols);
  check.that(op.from.contiguous(), "the input must be contiguous");
  check.that(op.total != nullptr, "the total is missing");
}

void check_one(const LstmStep& op) {
  const Checker check("LstmStep");
  check.cell(op.cell);
  const DType work = op.cell.gates.type;
  const std::int64_t batch = op.cell.after.rows;
  const std::int64_t units = op.cell.after.cols;
  check.is("input", op.input, work, batch, op.input.cols);
  check.is("weights", op.weights, work, 4 * units, op.input.cols);
  check.is("bias", op.bias, work, 1, 4 * units);
  check.is("hidden", op.hidden, work, batch, units);
  check.optional("residual", op.residual, work, batch, units);
  check.optional("output", op.output, work, batch, units);
  check.optional("dropped", op.dropped, work, batch, units);
  check.dropout(op.dropout);
}

void check_one(const LstmStepBackward& op) {
  const Checker check("LstmStepBackward");
  check.cell(op.cell);
  const DType work = op.cell.gates.type;
  const std::int64_t batch = op.cell.after.rows;
  const std::int64_t units = op.cell.after.cols;
  if (op.above) {
    check.is("above", op.above, work, batch, op.above.cols);
    check.is("weights", op.weights, work, op.above.cols, op.product.cols);
    check.is("product", op.product, work, batch, op.weights.cols);
    check.that(op.product.cols >= units, "the product must cover the units");
  }
  check.optional("d_output", op.d_output, work, batch, units);
  check.optional("d_residual", op.d_residual, work, batch, units);
  check.optional("d_recurrent", op.d_recurrent, work, batch, units);
  check.is("d_cell", op.d_cell, accumulator_of(work), batch, units);
  check.dropout(op.dropout);
}

void check_one(const LstmForward& op) {
  const Checker check("LstmForward");
  check.layer(op.layer);
  check.optional("last_cell", op.last_cell, accumulator_of(op.layer.input.type), op.layer.batch,
                 op.layer.units());
}

void check_one(const LstmBackward& op) {
  const Checker check("LstmBackward");
  const LstmSequence& layer = op.layer;
  check.layer(layer);
  check.that(layer.training, "forward must have run for training");
  const DType work = layer.input.type;
  check.is("d_hidden", op.d_hidden, work, layer.input.rows, layer.units());
  check.is("d_input", op.d_input, work, layer.input.rows, layer.input.cols);
  check.that(op.d_hidden.contiguous() && op.d_input.contiguous(),
             "d_hidden and d_input must be contiguous");
  check.optional("d_last_cell", op.d_last_cell, accumulator_of(work), layer.batch, layer.units());
  check.optional("d_first_hidden", op.d_first_hidden, work, layer.batch, layer.units());
  check.optional("d_first_cell", op.d_first_cell, accumulator_of(work), layer.batch, layer.units());
}

void check_one(const LstmWeightGradient& op) {
  const Checker check("LstmWeightGradient");
  check.layer(op.layer);
  const Tensor& weights = op.layer.weights;
  check.is("d_weights", op.d_weights, accumulator_of(weights.type), weights.rows, weights.cols);
  check.is("d_bias", op.d_bias, accumulator_of(weights.type), 1, weights.rows);
}

/// The arguments of CellMath, whose widths are multiples of the units.
struct CellChecker {
  void work(const char* name, const Tensor& tensor) const {
    check.is(name, tensor, cell.gates.type, cell.after.rows, cell.after.cols);
  }
  void fp32(const char* name, const Tensor& tensor, int width) const {
    check.is(name, tensor, cell.after.type, cell.after.rows, width * cell.after.cols);
  }
  void vector(const char* name, const Tensor& tensor, int width) const {
    check.is(name, tensor, cell.gates.type, 1, width * cell.after.cols);
  }
  void norms(const LayerNorms& norms) const {
    vector("gain", norms.gain, kNorms);
    vector("shift", norms.shift, kNorms);
    fp32("scratch", norms.scratch, 2 * kNorms);
  }

  void operator()(const GruGates& op) const {
    vector("bias", op.bias, 2);
    work("previous", op.previous);
  }
  void operator()(const GruState& op) const {
    vector("bias", op.bias, 1);
    work("hidden", op.hidden);
  }
  void operator()(const GruStateBackward& op) const {
    work("d_hidden", op.d_hidden);
    fp32("d_cell", op.d_cell, 1);
  }
  void operator()(const GruGatesBackward& op) const {
    work("previous", op.previous);
    work("d_previous", op.d_previous);
  }
  void operator()(const LayerNormLstm& op) const {
    norms(op.norms);
    work("hidden", op.hidden);
  }
  void operator()(const LayerNormLstmBackward& op) const {
    norms(op.norms);
    work("d_hidden", op.d_hidden);
    fp32("d_cell", op.d_cell, 1);
    fp32("d_vectors", op.d_vectors, 2 * kNorms);
  }

  Checker check;
  Cell cell;
};

void check_one(const CellMath& op) {
  const Checker check("CellMath");
  check.cell(op.cell);
  std::visit(CellChecker{check, op.cell}, op.work);
}

void check_one(const MeanOfHeads& op) {
  const Checker check("MeanOfHeads");
  const DType fp32 = accumulator_of(op.mean.type);
  check.is("mean", op.mean, fp32, op.mean.rows, op.mean.cols);
  check.is("alignments", op.alignments, fp32, op.mean.rows, op.alignments.cols);
  check.that(op.mean.cols > 0 && op.alignments.cols > 0 && op.alignments.cols % op.mean.cols == 0,
             "the alignments must be a whole number of heads");
}

void check_one(const Attend& op) {
  const Checker check("Attend");
  check.memory(op.memory);
  const DType work = op.memory.keys.type;
  const std::int64_t rows = op.query.rows;
  const std::int64_t width = op.memory.values.cols;
  check.is("query", op.query, work, rows, op.memory.keys.cols);
  check.that(rows % op.memory.batch() == 0, "every sentence needs as many queries");
  check.is("alignment", op.alignment, accumulator_of(work), rows, op.memory.length());
  check.optional("addend", op.addend, work, rows, width);
  check.is("context", op.context, work, rows, width);
  check.optional("dropped", op.dropped, work, rows, width);
  check.dropout(op.dropout);
}

void check_one(const AttendBackward& op) {
  const Checker check("AttendBackward");
  check.memory(op.memory);
  const DType work = op.memory.keys.type;
  const std::int64_t batch = op.memory.batch();
  const std::int64_t units = op.memory.keys.cols;
  check.is("query", op.query, work, batch, units);
  check.is("alignment", op.alignment, accumulator_of(work), batch, op.memory.length());
  check.is("d_context", op.d_context, work, batch, op.memory.values.cols);
  check.optional("d_dropped", op.d_dropped, work, batch, op.memory.values.cols);
  check.is("d_scores", op.d_scores, accumulator_of(work), batch, op.memory.length());
  check.optional("addend", op.addend, work, batch, units);
  check.is("d_query", op.d_query, work, batch, units);
  check.dropout(op.dropout);
}

void check_one(const MemoryBackward& op) {
  const Checker check("MemoryBackward");
  check.memory(op.memory);
  const Tensor& keys = op.memory.keys;
  const std::int64_t rows = op.queries.rows;
  check.is("queries", op.queries, keys.type, rows, keys.cols);
  check.that(rows % op.memory.batch() == 0, "the queries must be a whole number of positions");
  check.is("alignments", op.alignments, accumulator_of(keys.type), rows, op.memory.length());
  check.is("d_scores", op.d_scores, accumulator_of(keys.type), rows, op.memory.length());
  check.is("d_contexts", op.d_contexts, keys.type, rows, op.memory.values.cols);
  check.is("d_keys", op.d_keys, keys.type, keys.rows, keys.cols);
  check.is("d_values", op.d_values, keys.type, keys.rows, op.memory.values.cols);
  check.is("d_score_weights", op.d_score_weights, accumulator_of(keys.type), op.memory.batch(),
           keys.cols);
}

void check_factors(const Checker& check, const Tensor& direction, const Tensor& gain,
                   const Tensor& weights) {
  const DType work = direction ? direction.type : gain ? gain.type : weights.type;
  check.optional("direction", direction, work, 1, weights.cols);
  check.optional("gain", gain, work, 1, 1);
  check.is("weights", weights, accumulator_of(work), 1, weights.cols);
}

void check_one(const ScoreWeights& op) {
  check_factors(Checker("ScoreWeights"), op.direction, op.gain, op.weights);
}

void check_one(const ScoreWeightsBackward& op) {
  const Checker check("ScoreWeightsBackward");
  check_factors(check, op.direction, op.gain, op.d_weights);
  const DType fp32 = op.d_weights.type;
  if (op.direction) check.is("d_direction", op.d_direction, fp32, 1, op.direction.cols);
  if (op.gain) check.is("d_gain", op.d_gain, fp32, 1, 1);
}

void check_one(const CrossEntropy& op) {
  const Checker check("CrossEntropy");
  check.logits(op.logits, op.vocabulary);
  check.is("labels", op.labels, kInt, 1, op.logits.rows);
  check.is("losses", op.losses, accumulator_of(op.logits.type), 1, op.logits.rows);
  check.that(op.step == nullptr || op.state != nullptr, "the gradient needs the training state");
  check.that(op.label_smoothing >= 0 && op.label_smoothing < 1, "smoothing must lie in [0, 1)");
}

void check_one(const ShardSums& op) {
  Checker("ShardSums").shard(op.shard, op.sums);
}

void check_one(const JoinShards& op) {
  const Checker check("JoinShards");
  const DType fp32 = accumulator_of(op.parts.type);
  check.is("parts", op.parts, fp32, op.parts.rows, op.parts.cols);
  check.row_sums(op.sums, fp32, op.parts.rows);
  check.that(op.parts.cols > 0 && op.parts.cols % op.sums.cols == 0, "each shard has all sums");
  check.is("labels", op.labels, kInt, 1, op.parts.rows);
  check.is("losses", op.losses, fp32, 1, op.parts.rows);
}

void check_one(const ShardGradient& op) {
  const Checker check("ShardGradient");
  check.shard(op.shard, op.sums);
  check.that(op.shard.first_word + op.shard.words <= op.vocabulary,
             "the shard must lie within the vocabulary");
  check.that(op.step != nullptr && op.state != nullptr, "the step or the state is missing");
  check.that(op.label_smoothing >= 0 && op.label_smoothing < 1, "smoothing must lie in [0, 1)");
}

void check_one(const PairGradient& op) {
  check_one(op.plain);
  const Checker check("PairGradient");
  check.that(op.plain.sums.cols == kPairSums, "twins have four sums");
  check.that(op.weight >= 0, "the weight is negative");
}

void check_one(const PrepareUpdate& op) {
  const Checker check("PrepareUpdate");
  check.is("squares", op.squares, DType::kF64, 1, op.squares.cols);
  check.that(op.state != nullptr, "the training state is missing");
}

void check_one(const Update& op) {
  const Checker check("Update");
  const Tensor& master = op.master;
  check.is("master", master, accumulator_of(master.type), master.rows, master.cols);
  check.optional("weights", op.weights, op.weights.type, master.rows, master.cols);
  check.optional("rows", op.rows, kInt, 1, op.rows.cols);
  check.is("gradient", op.gradient, master.type, op.rows ? op.rows.cols : master.rows, master.cols);
  if (op.optimizer == Optimizer::kAdam) {
    check.is("first_moment", op.first_moment, master.type, master.rows, master.cols);
    check.is("second_moment", op.second_moment, master.type, master.rows, master.cols);
  }
  check.optional("average", op.average, master.type, master.rows, master.cols);
  check.that(master.contiguous() && op.average.contiguous() && op.weights.contiguous() &&
                 op.gradient.contiguous() && op.first_moment.contiguous() &&
                 op.second_moment.contiguous(),
             "all tensors must be contiguous");
  check.that(op.step != nullptr && op.state != nullptr, "the step or the state is missing");
}

void check_one(const Draw& op) {
  const Checker check("Draw");
  check.is("to", op.to, accumulator_of(op.to.type), op.to.rows, op.to.cols);
  check.that(op.to.contiguous(), "the target must be contiguous");
}

void check_one(const MixWords& op) {
  const Checker check("MixWords");
  check.logits(op.logits, op.vocabulary);
  check.is("mixture", op.mixture, accumulator_of(op.logits.type), op.logits.rows, op.logits.cols);
  check.that(op.weight > 0, "the weight must be positive");
}

void check_one(const TopWords& op) {
  const Checker check("TopWords");
  check.logits(op.logits, op.vocabulary);
  const std::int64_t rows = op.logits.rows;
  check.is("words", op.words, kInt, rows, op.words.cols);
  check.is("log_probs", op.log_probs, accumulator_of(op.logits.type), rows, op.words.cols);
  check.that(op.temperature >= 0, "the temperature is negative");
  if (op.temperature > 0) {
    check.is("streams", op.streams, kInt, 1, rows);
    check.is("positions", op.positions, kInt, 1, rows);
  }
}

void check_one(const AdvanceBeams& op) {
  const Checker check("AdvanceBeams");
  const std::int64_t rows = op.candidate_words.rows;
  const std::int64_t batch = op.caps.cols;
  const DType fp32 = accumulator_of(op.log_probs.type);
  check.is("caps", op.caps, kInt, 1, batch);
  check.that(batch > 0 && rows % batch == 0, "every sentence needs as many hypotheses");
  check.is("candidate_words", op.candidate_words, kInt, rows, op.candidate_words.cols);
  check.is("candidate_log_probs", op.candidate_log_probs, fp32, rows, op.candidate_words.cols);
  if (op.coverage_penalty != 0) {
    check.is("coverage", op.coverage, fp32, rows, op.coverage.cols);
    check.is("source_lengths", op.source_lengths, kInt, 1, batch);
  }
  check.is("positions", op.positions, kInt, 1, batch);
  check.is("log_probs", op.log_probs, fp32, 1, rows);
  check.is("scores", op.scores, fp32, 1, rows);
  check.is("lengths", op.lengths, kInt, 1, rows);
  check.is("finished", op.finished, kInt, 1, rows);
  check.is("words", op.words, kInt, 1, rows);
  check.is("parents", op.parents, kInt, 1, rows);
  check.is("word_history", op.word_history, kInt, op.word_history.rows, rows);
  check.is("parent_history", op.parent_history, kInt, op.word_history.rows, rows);
}

void check_one(const SteerWords& op) {
  check_one(op.top);
  const Checker check("SteerWords");
  const std::int64_t rows = op.top.logits.rows;
  check.is("lengths", op.lengths, kInt, 1, rows);
  check.is("last_words", op.last_words, kInt, 1, rows);
  check.is("history", op.history, kInt, rows, op.history.cols);
  check.is("caps", op.caps, kInt, 1, op.caps.cols);
  check.that(op.caps.cols > 0 && rows % op.caps.cols == 0,
             "every sentence needs as many hypotheses");
  check.optional("requirements", op.requirements, kInt, op.caps.cols, op.requirements.cols);
  check.that(op.terms >= 0 && op.terms < op.top.words.cols, "the terms leave no other candidate");
  if (op.terms > 0) check.is("banks", op.banks, kInt, rows, op.top.words.cols);
  check.that(op.ngram >= 0 && op.top_k >= 0, "a count is negative");
  check.that(op.top_p > 0 && op.top_p <= 1, "top_p must lie in (0, 1]");
}

void check_one(const ShareBeams& op) {
  const Checker check("ShareBeams");
  const std::int64_t rows = op.banks.rows;
  const DType fp32 = accumulator_of(op.log_probs.type);
  check.is("banks", op.banks, kInt, rows, op.banks.cols);
  check.that(op.sentences > 0 && rows % op.sentences == 0,
             "every sentence needs as many hypotheses");
  check.that(op.banks.size() / op.sentences <= ShareBeams::kMaxOffers, "there are too many offers");
  check.is("candidate_log_probs", op.candidate_log_probs, fp32, rows, op.banks.cols);
  check.is("log_probs", op.log_probs, fp32, 1, rows);
  check.is("scores", op.scores, fp32, 1, rows);
  check.is("lengths", op.lengths, kInt, 1, rows);
  check.is("finished", op.finished, kInt, 1, rows);
}

void check_one(const Delay& op) {
  Checker("Delay").that(op.seconds >= 0, "the time is negative");
}

}  // namespace

void check(const Any& operation) {
  std::visit([](const auto& op) { check_one(op); }, operation);
}

}  // namespace baton::op
