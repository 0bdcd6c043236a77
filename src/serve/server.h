#pragma once

#include <memory>
#include <string>

#include "src/serve/service.h"

namespace baton::serve {

struct ServerOptions {
  std::string host;
  int port = 0;              ///< Zero takes a free one.
  std::string allow_origin;  ///< For CORS. Empty lets no other site's page read a reply.
  int max_requests = 1;
  int max_request_bytes = 0;
};

/// Offers a `Service` over HTTP, with a thread for each connection.
class Server {
 public:
  /// Takes the port, or throws. Connections then wait until `run` is called.
  Server(Service& service, const ServerOptions& options);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  std::string url() const;
  /// Whether only this machine can connect.
  bool is_loopback() const;

  /// Answers requests until `stop`, and then those in hand. False if it ended by a failure.
  bool run();
  /// Closes the port. For another thread than that of `run`, which must be called too.
  void stop();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace baton::serve
