#pragma once

#include <string>

struct sockaddr;

namespace baton::parallel {

/// Empty for what is not an IP address.
std::string ip_of(const sockaddr* address);
bool is_loopback(const std::string& ip);
/// The name of the network interface that has this address. Empty if none has.
std::string interface_of(const std::string& ip);

}  // namespace baton::parallel
