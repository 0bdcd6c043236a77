// baton._core: the calls that the Python files in baton/ are built on. baton/_core.pyi has their
// types. Text comes in as bytes, so that Baton's own checks judge it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/base/input_error.h"
#include "data/text/utf8.h"
#include "include/baton/translator.h"
#include "src/base/console.h"
#include "src/cli/flags.h"
#include "src/metrics/command.h"
#include "src/train/in_process.h"

namespace baton {
namespace {

namespace nb = nanobind;
using Strings = std::vector<std::string>;
using Bytes = std::vector<nb::bytes>;

Strings to_strings(const Bytes& items) {
  Strings strings;
  strings.reserve(items.size());
  for (const nb::bytes& item : items) strings.emplace_back(item.c_str(), item.size());
  return strings;
}

/// A message may quote a path or a line that is not UTF-8.
nb::object to_str(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::object python_name(const char* name) {
  return nb::module_::import_("baton._common").attr(name);
}

void raise(const nb::object& error) {
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

void translate_exception(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const BadLine& failure) {
    raise(python_name("BadLine")(to_str(failure.what()), failure.index()));
  } catch (const data::InputError& failure) {
    raise(python_name("InputError")(to_str(failure.what())));
  } catch (const std::invalid_argument& failure) {
    raise(nb::handle(PyExc_ValueError)(to_str(failure.what())));
  }
}

// The next three are called without the GIL.

void log(bool serious, std::string_view text) {
  const nb::gil_scoped_acquire gil;
  python_name("logger").attr(serious ? "warning" : "info")("%s", to_str(text));
}

void log_message(const Message& message) {
  log(message.level != Message::Level::kInfo, message.text);
}

/// Runs Python's signal handlers, and throws what they raise, such as KeyboardInterrupt.
void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

template <typename Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

settings::Request request_for(settings::Command command, const Bytes& flags) {
  return {command, cli::parse_flags(command, to_strings(flags))};
}

bool flag_repeats(std::string_view command, std::string_view name) {
  unsigned commands = cli::accepted_by(settings::kPlan);  // Those of training too.
  if (command == "translate") commands = settings::kTranslate;
  if (command == "score") commands = settings::kScore;
  const settings::Option* option = settings::find_option(name, commands);
  return option != nullptr && option->repeats;
}

/// Lines in memory have not been through a `LineReader`.
Strings lines_to_score(const Bytes& items, std::string_view name) {
  Strings lines = to_strings(items);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (data::find_invalid_utf8(lines[i]) != std::string_view::npos) {
      throw BadLine(
          std::string(name) + ", line " + std::to_string(i + 1) + ": it is not valid UTF-8", i);
    }
    if (lines[i].starts_with(data::kByteOrderMark)) lines[i].erase(0, data::kByteOrderMark.size());
  }
  return lines;
}

std::string score(const Bytes& flags, const Bytes& hypotheses, const std::vector<Bytes>& references,
                  const Bytes& baseline) {
  metrics::ScoreRequest request =
      metrics::score_request(request_for(settings::kScore, flags).resolve());
  if (!request.references.empty())
    throw std::invalid_argument("give the references as lines, not as ref");
  request.json = true;
  // Taking the GIL for each sentence would wait for other threads each time.
  request.poll = [watch = report::Stopwatch()]() mutable {
    if (watch.seconds() < 0.05) return;
    check_signals();
    watch.restart();
  };
  metrics::TestSet set{.hypotheses = lines_to_score(hypotheses, "the hypotheses"),
                       .baseline = lines_to_score(baseline, "the baseline")};
  for (const Bytes& lines : references)
    set.references.push_back(lines_to_score(lines, "the references"));
  return without_gil([&] { return metrics::score(request, std::move(set)); });
}

nb::tuple train_model(const Bytes& flags, const nb::callable& on_record) {
  const settings::Request request = request_for(settings::kTrain, flags);
  std::int64_t last_step = request.resolve().num_train_steps;
  train::Callbacks callbacks;
  callbacks.on_progress = [&](std::int64_t /*step*/, std::int64_t last) {
    if (last > 0) last_step = last;
    check_signals();
    return true;
  };
  callbacks.on_record = [&](std::string_view kind, const store::Record& record) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(on_record(kind, last_step, record.line()));
  };
  callbacks.on_message = [](report::Severity severity, std::string_view text) {
    log(severity != report::Severity::kInfo, text);
  };
  const train::Outcome outcome =
      without_gil([&] { return train::train_in_process(request, callbacks); });
  return nb::make_tuple(outcome.finished, outcome.step, outcome.summary.line());
}

nb::list to_python(const std::vector<Result>& results) {
  const nb::object result_type = python_name("Result");
  const nb::object translation_type = python_name("Translation");
  nb::list list;
  for (const Result& result : results) {
    nb::list translations;
    for (const Translation& one : result.translations) {
      translations.append(translation_type(one.text, one.tokens, one.score, one.log_prob, one.cut,
                                           one.alignment, one.attention));
    }
    list.append(result_type(result.source_tokens, translations));
  }
  return list;
}

/// Under the names of the flags of `baton translate`.
void bind_options(nb::module_& module) {
  using O = TranslateOptions;
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  nb::class_<O>(module, "Options")
      .def_rw("beam_width", &O::beam_width)
      .def_rw("num_translations_per_input", &O::results)
      .def_rw("length_penalty_weight", &O::length_penalty)
      .def_rw("coverage_penalty_weight", &O::coverage_penalty)
      .def_rw("sampling_temperature", &O::temperature)
      .def_rw("random_seed", &O::seed)
      .def_rw("top_k", &O::top_k)
      .def_rw("top_p", &O::top_p)
      .def_rw("min_length", &O::min_length)
      .def_rw("tgt_max_len_infer", &O::max_length)
      .def_rw("no_repeat_ngram_size", &O::no_repeat_ngram_size)
      .def_rw("retry_cut", &O::retry_cut)
      .def_rw("allow_empty", &O::allow_empty)
      .def_rw("prefixes", &O::prefixes)
      .def_rw("split_sentences", &O::split_sentences)
      .def_rw("protect_spans", &O::protect_spans)
      .def_rw("replace_unk", &O::replace_unknown)
      .def_rw("source_tokens", &O::source_tokens)
      .def_rw("alignments", &O::alignments)
      .def("set_glossary", [](O& options, const Pairs& terms) {
        options.glossary.clear();
        for (const auto& term : terms) options.glossary.push_back({term.first, term.second});
      });
}

void bind_translator(nb::module_& module) {
  static const Hooks hooks{log_message, check_signals};
  nb::class_<Translator>(module, "Translator")
      .def("__init__",
           [](Translator* self, const nb::bytes& model, const Bytes& flags) {
             const std::string folder(model.c_str(), model.size());
             const Strings words = to_strings(flags);
             without_gil([&] { new (self) Translator(folder, words, log_message); });
           })
      .def("info",
           [](const Translator& self) {
             const ModelInfo& info = self.info();
             return python_name("ModelInfo")(info.source_language, info.target_language,
                                             info.device, info.ordinary_text, info.has_attention);
           })
      .def("options", [](const Translator& self) { return TranslateOptions(self.options()); })
      .def("translate",
           [](Translator& self, const Bytes& lines, const TranslateOptions& options) {
             const Strings sources = to_strings(lines);
             return to_python(without_gil([&] { return self.translate(sources, options, hooks); }));
           })
      .def("score", [](Translator& self, const Bytes& lines, const Bytes& targets,
                       const TranslateOptions& options) {
        const Strings sources = to_strings(lines);
        const Strings given = to_strings(targets);
        return to_python(without_gil([&] { return self.score(sources, given, options, hooks); }));
      });
}

}  // namespace
}  // namespace baton

NB_MODULE(_core, module) {
  // A translator that a daemon thread or a traceback still holds at exit is no fault.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(baton::translate_exception);
  module.attr("version") = BATON_VERSION;
  module.def("flag_repeats", baton::flag_repeats);
  module.def("score", baton::score);
  module.def("train", baton::train_model);
  baton::bind_options(module);
  baton::bind_translator(module);
}
