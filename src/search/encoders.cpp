#include "src/search/encoders.h"

namespace baton::decode {

const Encoded& Encoders::run(std::span<const SentencePair> batch) {
  const BatchShape shape = workspace_.pack(batch);
  const std::pair key(shape.sentences, shape.source_length);
  GrowingBuffer& memory = workspace_.memory();
  if (memory.moves() != moves_ || !known_.contains(key)) {
    Arena sizes = Arena::measuring();
    encode(shape, sizes, true);
    memory.fit(sizes.used());
    if (memory.moves() != moves_ || known_.size() >= kMaxShapes) known_.clear();
    moves_ = memory.moves();
  }
  Known& known = known_[key];
  workspace_.send(shape);
  known.replay.run(workspace_.device(), workspace_.stream(), [&] {
    Arena arena(memory.get(), memory.bytes());
    known.encoded = encode(shape, arena, false);
  });
  return known.encoded;
}

Encoded Encoders::encode(const BatchShape& shape, Arena& arena, bool dry) {
  const SharedGemmKernels shared(workspace_.device());
  const BatchView batch = workspace_.place(shape, arena);
  Encoded encoded{shape};
  for (const auto& [model, parameters, runner] : workspace_.members(dry)) {
    Frame frame = model->make_frame(batch, arena, false, nullptr);
    runner->forward({0, model->parts().first_decoder_block}, *parameters, frame);
    encoded.values.push_back(std::move(frame.values));
  }
  return encoded;
}

}  // namespace baton::decode
