#include "src/serve/command.h"

#include <fmt/format.h>
#include <malloc.h>
#include <semaphore.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "src/base/console.h"
#include "src/serve/server.h"
#include "src/serve/service.h"

namespace baton::serve {
namespace {

using settings::Settings;

/// The flags of `baton translate` that were given. The rest are left to each model's settings.
std::vector<std::string> translator_flags(const Settings& settings) {
  std::vector<std::string> flags;
  for (const auto& origin : settings.origins) {
    const std::string& name = origin.first;
    const settings::Option* option = settings::find_option(name, settings::kTranslate);
    if (option == nullptr || name == "model") continue;
    const store::Value value = option->value(settings);
    const std::vector<std::string> texts = option->repeats
                                               ? std::get<std::vector<std::string>>(value)
                                               : std::vector{settings::to_text(value)};
    for (const std::string& text : texts) flags.push_back(fmt::format("--{}={}", name, text));
  }
  return flags;
}

std::string api_key(const Settings& settings) {
  const char* from_environment = std::getenv("BATON_API_KEY");
  const bool flagged = settings.origins.contains("api_key");
  if (!flagged && from_environment == nullptr) return "";
  std::string key = flagged ? settings.api_key : from_environment;
  // An unset shell variable must not open the server to everyone.
  if (key.empty()) {
    throw std::invalid_argument(fmt::format("{} is empty; leave it out to serve without a key",
                                            flagged ? "--api_key" : "BATON_API_KEY"));
  }
  return key;
}

/// glibc raises its threshold for mapping a block whenever such a block is freed, and keeps all
/// that are smaller. Batches of ever different sizes would then leave a growing heap of holes.
void return_large_blocks_when_freed() {
  constexpr int kLargeBytes = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargeBytes);
}

// A semaphore is among the few things that a signal handler may use.
sem_t time_to_stop;

void catch_stop_signals() {
  sem_init(&time_to_stop, 0, 0);
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { sem_post(&time_to_stop); };
  action.sa_flags = SA_RESTART | SA_RESETHAND;  // A second signal ends the process at once.
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

void serve(const settings::Request& request) {
  const Settings settings = request.resolve();
  if (settings.served_models.empty()) {
    throw std::invalid_argument("--model is required: the folder that was training's --out_dir");
  }
  if (settings.host.empty()) throw std::invalid_argument("--host needs an address");
  const std::string key = api_key(settings);
  return_large_blocks_when_freed();
  Service service(key, settings.max_request_lines);
  // The port comes first, since a model may take long to load.
  Server server(service, {.host = settings.host,
                          .port = settings.port,
                          .allow_origin = settings.allow_origin,
                          .max_requests = settings.max_requests,
                          .max_request_bytes = settings.max_request_bytes});
  for (const std::string& model : settings.served_models) {
    service.add(model, translator_flags(settings));
  }
  if (key.empty() && !server.is_loopback()) {
    report::warn("there is no --api_key, so anyone who can reach this machine can translate");
  }

  catch_stop_signals();
  report::say(fmt::format("Serving {}: at most {} requests at once, of {} bytes and {} lines each",
                          service.directions(), settings.max_requests, settings.max_request_bytes,
                          settings.max_request_lines));
  report::print(server.url() + '\n');
  std::future<bool> running = std::async(std::launch::async, [&] {
    const bool stopped_on_request = server.run();
    sem_post(&time_to_stop);
    return stopped_on_request;
  });
  while (sem_wait(&time_to_stop) != 0) continue;
  server.stop();
  report::say("Stopping, once the requests in hand are answered");
  if (!running.get()) throw std::runtime_error("the server can no longer accept connections");
}

}  // namespace baton::serve
