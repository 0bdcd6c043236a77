#include "src/cli/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <new>
#include <stdexcept>

#include "parallel/comm/job.h"
#include "src/base/console.h"
#include "src/cli/completion.h"
#include "src/cli/flags.h"
#include "src/convert/commands.h"
#include "src/decode/commands.h"
#include "src/doctor/command.h"
#include "src/metrics/command.h"
#include "src/plan/commands.h"
#include "src/report/page/command.h"
#include "src/serve/command.h"
#include "src/train/average.h"
#include "src/train/commands.h"

namespace baton::cli {
namespace {

using Arguments = std::vector<std::string>;
using settings::Request;

void run_train(const Request& request, const Arguments& arguments) {
  if (request.resolve().inference_input_file.empty()) return train::train(request, arguments);
  // Under a launcher, one process decodes.
  const auto place = parallel::placement();
  if (!place || place->rank == 0) decode::translate_file(request);
}

void run_translate(const Request& request, const Arguments& /*arguments*/) {
  decode::translate_stream(request);
}

void run_score(const Request& request, const Arguments& /*arguments*/) {
  metrics::score_standard_input(request);
}

struct Subcommand {
  std::string_view name;
  settings::Command id;
  void (*run)(const Request&, const Arguments&);
  std::string_view summary;
  std::string_view examples;
};

constexpr Subcommand kSubcommands[] = {
    {"train", settings::kTrain, run_train, "Train a model, or carry on training it",
     R"(  baton train --preset=iwslt15 --src=vi --tgt=en --vocab_prefix=data/vocab \
    --train_prefix=data/train --dev_prefix=data/tst2012 --out_dir=model
  baton train --out_dir=model --num_train_steps=20000 --num_gpus=2
  baton --out_dir=model --inference_input_file=in.vi --inference_output_file=out.en
)"},
    {"translate", settings::kTranslate, run_translate,
     "Translate standard input to standard output, a line for a line",
     R"(  baton translate --model model < test.vi > output.en
  baton translate --model model --beam_width 10 --num_translations_per_input 5
)"},
    {"serve", settings::kServe,
     [](const Request& request, const Arguments& /*arguments*/) { serve::serve(request); },
     "Translate over HTTP, with LibreTranslate's API and a page to try it",
     R"(  baton serve --model model --port 5000
  baton serve --model vi-en --model en-vi --host 0.0.0.0 --beam_width 5
)"},
    {"score", settings::kScore, run_score,
     "Score standard input by BLEU, chrF or TER, as sacreBLEU does",
     R"(  baton score --ref test.en < output.en
  baton score --ref test.en --metrics bleu --tokenize none --json < output.en
)"},
    {"bench", settings::kBench, train::bench, "Time whole updates on random words",
     R"(  baton bench --preset iwslt15 --json
  baton bench --preset gnmt --batch_size 512 --num_gpus 4 --strategy pipeline
)"},
    {"plan", settings::kPlan, plan::show_plans,
     "Rank the ways to use the devices, and say why the best is best",
     R"(  baton plan --preset gnmt --num_gpus 4
  baton plan --preset gnmt --batch_size 1024 --cluster 8xa100-nvlink
  baton plan --out_dir=model --num_gpus=2
)"},
    {"compare", settings::kCompare, plan::compare_plans,
     "Run each strategy on the same batches, and set measured beside predicted",
     R"(  baton compare --preset iwslt15 --num_gpus 4
  baton compare --preset tutorial --device cpu --ranks 2 --link_gb_per_s 0.1 --json
)"},
    {"doctor", settings::kDoctor, doctor::examine,
     "Check that this machine's devices and links work, and time the links",
     R"(  baton doctor
  baton doctor --json > doctor.json
)"},
    {"report", settings::kReport,
     [](const Request& request, const Arguments& /*arguments*/) { report::write_page(request); },
     "Draw a training run as one HTML page",
     R"(  baton report --model model
  baton report --model model --compare_json compare.json --plan_json h100.json --output run.html
)"},
    {"average", settings::kAverage,
     [](const Request& request, const Arguments& /*arguments*/) { train::average(request); },
     "Average checkpoints into a new model",
     R"(  baton average --model model --last 5 --output mean
  baton average --ckpt model/translate.ckpt-9000 --ckpt model/best_bleu --output mean
)"},
    {"import", settings::kImport,
     [](const Request& request, const Arguments& /*arguments*/) { convert::import_model(request); },
     "Make a model folder from a model that tensorflow/nmt trained",
     R"(  baton import --from nmt_model --output model
  baton import --from nmt_model/best_bleu --vocab_prefix data/vocab --output model
)"},
    {"export", settings::kExport,
     [](const Request& request, const Arguments& /*arguments*/) { convert::export_model(request); },
     "Make a small, fast copy of a model, for translating alone",
     R"(  baton export --model model --precision int8 --output small
  baton export --model model/translate.ckpt-9000 --precision bf16 --output half
)"},
};

std::string overview() {
  std::string text =
      "Baton trains LSTM translation models on one device or many.\n\n"
      "Usage: baton COMMAND [FLAG...]\n";
  constexpr unsigned kSpeed = settings::kBench | settings::kPlanCommands | settings::kDoctor;
  constexpr unsigned kUse = settings::kTranslate | settings::kServe | settings::kScore;
  for (const auto& [heading, members] :
       {std::pair("Making a model", ~(kUse | kSpeed)), std::pair("Using a model", kUse),
        std::pair("Studying speed", kSpeed)}) {
    text += fmt::format("\n{}:\n", heading);
    for (const Subcommand& command : kSubcommands) {
      if ((command.id & members) == 0) continue;
      text += fmt::format("  {:<11}{}\n", command.name, command.summary);
    }
  }
  text += "\nWith flags and no command, baton behaves as tensorflow/nmt does.\n";
  text += "`baton COMMAND --help` lists a command's flags; `baton --version` prints the version.\n";
  text += "\nExamples:\n";
  for (const Subcommand& command : kSubcommands) text += command.examples;
  return text;
}

std::string help(const Subcommand& command) {
  return fmt::format("Usage: baton {} [FLAG...]\n\n{}.\n\nExamples:\n{}{}", command.name,
                     command.summary, command.examples, describe_flags(command.id));
}

const Subcommand& find_subcommand(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Subcommand& command : kSubcommands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  const std::string_view guess = settings::nearest(name, names);
  throw std::invalid_argument(
      fmt::format("unknown command '{:.80}'; {}", name,
                  guess.empty() ? "see `baton --help`" : fmt::format("did you mean {}?", guess)));
}

/// For completion.bash.
void print_completions(std::span<const std::string> words) {
  std::vector<CommandName> names;
  for (const Subcommand& command : kSubcommands) names.push_back({command.name, command.id});
  for (const std::string& word : complete(names, words)) report::print(word + '\n');
}

void dispatch(const Arguments& arguments) {
  if (arguments.size() < 2) throw std::invalid_argument("no command was given\n\n" + overview());
  const std::string& first = arguments[1];
  if (first == "--complete") return print_completions(std::span(arguments).subspan(2));
  if (first == "help") {
    const bool general =
        arguments.size() == 2 || arguments[2] == "help" || arguments[2].starts_with('-');
    return report::print(general ? overview() : help(find_subcommand(arguments[2])));
  }
  const bool named = !first.starts_with('-');
  const Subcommand& command = find_subcommand(named ? first : "train");
  const auto flags = std::span(arguments).subspan(named ? 2 : 1);
  const auto has = [&](std::string_view flag) { return std::ranges::count(flags, flag) > 0; };
  if (has("--help") || has("-h")) return report::print(named ? help(command) : overview());
  if (has("--version")) return report::print("baton " BATON_VERSION "\n");

  if ((command.id & settings::kUpdateCommands) != 0) {
    const auto place = parallel::placement();
    if (place && place->rank > 0) report::mute();
  }
  command.run(Request(command.id, parse_flags(command.id, flags)), arguments);
}

}  // namespace

int run(const Arguments& arguments) {
  // A file-size limit should fail the write, with a message, and not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    dispatch(arguments);
    return 0;
  } catch (const std::invalid_argument& failure) {
    report::error(failure.what());
    return 2;
  } catch (const std::bad_alloc&) {
    report::error("this machine has run out of memory");
  } catch (const std::exception& failure) {
    report::error(failure.what());
  }
  return 1;
}

}  // namespace baton::cli
