#include "src/serve/server.h"

#include <fmt/format.h>
#include <httplib.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <map>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "data/base/input_error.h"
#include "data/text/text.h"
#include "src/base/console.h"
#include "src/serve/page.h"

namespace baton::serve {
namespace {

using httplib::Request;
using httplib::Response;
using Routing = httplib::Server::HandlerResponse;

/// For connections that are idle, or ask for something else than a translation.
constexpr int kSpareThreads = 64;
constexpr int kRequestsPerConnection = 100;
constexpr std::chrono::seconds kLongestSilence{60};
constexpr std::size_t kMostFormFields = 16384;
constexpr const char* kJson = "application/json";

/// Each path, and its method.
constexpr std::pair<std::string_view, std::string_view> kRoutes[] = {{"/translate", "POST"},
                                                                     {"/languages", "GET"},
                                                                     {"/health", "GET"},
                                                                     {"/", "GET"},
                                                                     {"/page.js", "GET"}};

void refuse(Response& response, int status, const std::string& message) {
  response.status = status;
  response.set_content(store::Record{{"error", message}}.line(), kJson);
}

/// The values of each field of a form.
using Form = std::map<std::string, std::vector<std::string>>;

// The library gets a field at a time: it would drop a repeated one, and cut a value at an `=`.
void add_urlencoded(Form& form, std::string_view text) {
  if (std::ranges::count(text, '&') >= static_cast<std::ptrdiff_t>(kMostFormFields)) {
    throw Refusal(413, fmt::format("a form may have at most {} fields", kMostFormFields));
  }
  for (std::size_t start = 0; start < text.size();) {
    const std::string_view field = text.substr(start, text.find('&', start) - start);
    start += field.size() + 1;
    const std::size_t equals = field.find('=');
    if (equals == std::string_view::npos) continue;
    std::string value(field.substr(equals + 1));
    data::replace_all(value, "=", "%3D");
    httplib::Params decoded;
    httplib::detail::parse_query_text(std::string(field.substr(0, equals + 1)) + value, decoded);
    for (auto& [name, content] : decoded) form[name].push_back(std::move(content));
  }
}

/// The body of a request, after any decompression.
struct Body {
  std::string text;
  Form parts;  ///< Of multipart/form-data, which has no `text`.
};

/// The fields of a request, wherever it has them. A field that a form repeats becomes a list.
store::Record fields_of(const Request& request, Body body) {
  // `curl -d` calls anything a form, but no form starts with a brace.
  const bool is_json = request.get_header_value("Content-Type").find("json") != std::string::npos ||
                       body.text.starts_with('{');
  store::Record fields;
  try {
    if (is_json) fields = store::Record::parse(body.text, "the body");
  } catch (const data::InputError& failure) {
    throw Refusal(400, failure.what());
  }
  Form& form = body.parts;
  if (!is_json) add_urlencoded(form, body.text);
  if (const std::size_t query = request.target.find('?'); query != std::string::npos) {
    add_urlencoded(form, std::string_view(request.target).substr(query + 1));
  }
  for (const char* name : {"q", "source", "target", "alternatives", "format", "api_key"}) {
    const std::vector<std::string>& values = form[name];
    if (values.empty()) continue;
    fields.set(name, values.size() == 1 ? store::Value(values.front()) : store::Value(values));
  }
  constexpr std::string_view kBearer = "Bearer ";
  const std::string authorization = request.get_header_value("Authorization");
  if (authorization.starts_with(kBearer))
    fields.set("api_key", authorization.substr(kBearer.size()));
  return fields;
}

/// Counts a request as in hand while it lives.
class Admission {
 public:
  explicit Admission(std::atomic<int>& count) : count_(count), place_(++count) {}
  ~Admission() { --count_; }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;

  int place() const { return place_; }

 private:
  std::atomic<int>& count_;
  int place_;
};

}  // namespace

class Server::Impl {
 public:
  Impl(Service& service, ServerOptions options) : service_(service), options_(std::move(options)) {
    configure();
    add_routes();
    bind();
  }

  const ServerOptions& options() const { return options_; }

  /// As a number, even if the host was given by name.
  std::string bound_address() const {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    std::array<char, NI_MAXHOST> text{};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (getsockname(socket_, generic, &size) == 0) {
      getnameinfo(generic, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    }
    return text.data();
  }

  bool run() {
    const bool stopped = http_.listen_after_bind();
    ended_ = true;
    return stopped;
  }

  void stop() {
    // The library ignores a stop that comes before its loop has begun.
    while (!http_.is_running() && !ended_) std::this_thread::yield();
    http_.stop();
  }

 private:
  void configure() {
    http_.new_task_queue = [this] {
      return new httplib::ThreadPool(options_.max_requests + kSpareThreads);
    };
    // The library's own choice, SO_REUSEPORT, would let a second server take half the requests.
    http_.set_socket_options([this](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
      socket_ = socket;
    });
    http_.set_tcp_nodelay(true);
    http_.set_keep_alive_max_count(kRequestsPerConnection);
    http_.set_read_timeout(kLongestSilence);
    http_.set_write_timeout(kLongestSilence);
    http_.set_payload_max_length(options_.max_request_bytes);
    httplib::Headers headers = {
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
         "img-src data:; frame-ancestors 'none'"}};
    if (!options_.allow_origin.empty()) {
      headers.emplace("Access-Control-Allow-Origin", options_.allow_origin);
      headers.emplace("Access-Control-Allow-Headers", "Content-Type, Authorization");
    }
    http_.set_default_headers(headers);
  }

  void bind() {
    errno = 0;
    const int port = options_.port == 0 ? http_.bind_to_any_port(options_.host)
                     : http_.bind_to_port(options_.host, options_.port) ? options_.port
                                                                        : -1;
    // The library lets only five connections wait, and a burst of clients would stall for seconds.
    if (port < 0 || listen(socket_, SOMAXCONN) != 0) {
      const char* cause = socket_ < 0 ? "no such host" : std::strerror(errno);
      throw std::runtime_error(fmt::format("cannot listen on --host {} and --port {}: {}",
                                           options_.host, options_.port, cause));
    }
    options_.port = port;
  }

  void add_routes() {
    http_.set_pre_routing_handler(check_route);
    http_.Post("/translate", [this](const Request& request, Response& response,
                                    const httplib::ContentReader& reader) {
      translate(request, response, reader);
    });
    http_.Get("/languages", [this](const Request&, Response& response) {
      response.set_content(service_.languages(), kJson);
    });
    http_.Get("/health", [this](const Request&, Response& response) {
      response.set_content(health().line(), kJson);
    });
    http_.Get("/", [](const Request&, Response& response) {
      response.set_content(std::string(page_html()), "text/html; charset=utf-8");
    });
    http_.Get("/page.js", [](const Request&, Response& response) {
      response.set_content(std::string(page_script()), "text/javascript; charset=utf-8");
    });
    http_.set_error_handler(httplib::Server::Handler([](const Request&, Response& response) {
      if (response.body.empty())
        refuse(response, response.status, "this is not a request that the server can read");
    }));
  }

  /// Answers what has no route, before the library would read a body of any length into memory.
  static Routing check_route(const Request& request, Response& response) {
    const auto* route =
        std::ranges::find(kRoutes, request.path, [](auto& one) { return one.first; });
    const std::string method = request.method == "HEAD" ? "GET" : request.method;
    if (route == std::end(kRoutes)) {
      refuse(response, 404,
             "this server has POST /translate, GET /languages, GET /health and GET /");
    } else if (method == route->second) {
      return Routing::Unhandled;
    } else {
      response.status = 204;
      response.set_header("Allow", std::string(route->second));
      if (method != "OPTIONS")
        refuse(response, 405, fmt::format("{} takes {}", route->first, route->second));
    }
    response.set_header("Connection", "close");
    return Routing::Handled;
  }

  store::Record health() const {
    return {{"status", std::string("ok")},
            {"version", std::string(BATON_VERSION)},
            {"needs_api_key", service_.needs_key()},
            {"requests", std::int64_t{in_hand_.load()}},
            {"max_requests", std::int64_t{options_.max_requests}},
            {"max_request_bytes", std::int64_t{options_.max_request_bytes}},
            {"max_request_lines", std::int64_t{service_.max_lines()}}};
  }

  /// The library limits only a declared length, so chunks and compressed bodies are counted here.
  Body read_body(const Request& request, Response& response,
                 const httplib::ContentReader& reader) const {
    Body body;
    std::string* into = &body.text;
    std::size_t bytes = 0;
    const auto limit = static_cast<std::size_t>(options_.max_request_bytes);
    // Somewhat more is read and dropped: a client that is still sending may miss the refusal.
    const std::size_t most_read = limit + (std::size_t{16} << 20);
    const auto take = [&](const char* data, std::size_t size) {
      bytes += size;
      if (bytes <= limit) into->append(data, size);
      return bytes <= most_read;
    };
    const auto start_part = [&](const auto& part) {
      into = &body.parts[part.name].emplace_back();
      bytes += sizeof(std::string) + part.name.size();
      return bytes <= limit;
    };
    const bool whole = request.is_multipart_form_data() ? reader(start_part, take) : reader(take);
    if (whole && bytes <= limit) return body;
    response.set_header("Connection", "close");
    if (bytes > limit || response.status == 413) {
      throw Refusal(413, fmt::format("a request may have at most {} bytes", limit));
    }
    throw Refusal(400, "the body is cut short, or is not what its headers say");
  }

  void translate(const Request& request, Response& response, const httplib::ContentReader& reader) {
    try {
      const Admission admission(in_hand_);
      // Even a refused request is read, so that its client is ready to hear the answer.
      Body body = read_body(request, response, reader);
      if (admission.place() > options_.max_requests) {
        response.set_header("Retry-After", "1");
        throw Refusal(429, fmt::format("the server has its limit of {} requests in hand; try again",
                                       options_.max_requests));
      }
      response.set_content(service_.translate(fields_of(request, std::move(body))), kJson);
    } catch (const Refusal& refusal) {
      refuse(response, refusal.status(), refusal.what());
    } catch (const std::exception& failure) {
      report::error(failure.what());
      refuse(response, 500, "the translation failed; the server's log has the cause");
    }
  }

  Service& service_;
  ServerOptions options_;
  httplib::Server http_;
  int socket_ = -1;
  std::atomic<int> in_hand_ = 0;
  std::atomic<bool> ended_ = false;
};

Server::Server(Service& service, const ServerOptions& options)
    : impl_(std::make_unique<Impl>(service, options)) {}

Server::~Server() = default;

std::string Server::url() const {
  const std::string address = impl_->bound_address();
  const bool is_ipv6 = address.find(':') != std::string::npos;
  return fmt::format("http://{}:{}/", is_ipv6 ? '[' + address + ']' : address,
                     impl_->options().port);
}

bool Server::is_loopback() const {
  const std::string address = impl_->bound_address();
  return address.starts_with("127.") || address == "::1";
}

bool Server::run() {
  return impl_->run();
}

void Server::stop() {
  impl_->stop();
}

}  // namespace baton::serve
