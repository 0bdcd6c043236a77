// `baton serve`, over loopback.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <nlohmann/json.hpp>

#include "include/baton/translator.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

using Json = nlohmann::json;
using ::testing::StartsWith;
namespace fs = std::filesystem;

constexpr const char* kJson = "Content-Type: application/json\r\n";
constexpr const char* kForm = "Content-Type: application/x-www-form-urlencoded\r\n";

/// A stored model that has learnt pairs.vi and pairs.en by heart: digits, back to front.
std::string stored(const std::string& name) {
  return fs::path(BATON_SRC_TESTS_DIR) / "store/version1" / name;
}

struct Reply {
  int status = 0;
  std::string headers;
  std::string body;

  Json json() const { return Json::parse(body); }
};

/// One request and its reply, as bytes, so that a test decides what is sent when.
class Connection {
 public:
  explicit Connection(int port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  ~Connection() { close(socket_); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  Connection& send(const std::string& bytes) {
    ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return *this;
  }

  Reply reply() const {
    Reply reply;
    while (!reply.headers.ends_with("\r\n\r\n")) reply.headers += next_byte();
    reply.status = std::stoi(reply.headers.substr(reply.headers.find(' ')));
    const std::string name = "Content-Length: ";
    const std::size_t at = reply.headers.find(name);
    reply.body.resize(at == std::string::npos ? 0
                                              : std::stoul(reply.headers.substr(at + name.size())));
    for (char& byte : reply.body) byte = next_byte();
    return reply;
  }

 private:
  char next_byte() const {
    char byte = 0;
    if (recv(socket_, &byte, 1, 0) != 1) throw std::runtime_error("the reply was cut short");
    return byte;
  }

  int socket_;
};

std::string head(const std::string& line, const std::string& headers, std::size_t length) {
  return fmt::format("{} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n",
                     line, headers, length);
}

std::string request(const std::string& line, const std::string& headers = "",
                    const std::string& body = "") {
  return head(line, headers, body.size()) + body;
}

Arguments serve_command(const Arguments& flags) {
  return Arguments{"serve", "--port=0", "--device=cpu", "--threads=1", "--model", stored("model")} +
         flags;
}

class Served {
 public:
  explicit Served(const Arguments& flags = {}, const Arguments& environment = {})
      : process(Arguments{"env", "-u", "BATON_API_KEY"} + environment +
                baton_command(serve_command(flags))) {
    if (!eventually([&] { return process.out_so_far().ends_with('\n'); })) {
      throw std::runtime_error(process.err_so_far());
    }
    const std::string url = process.out_so_far();
    EXPECT_THAT(url, StartsWith("http://127.0.0.1:"));
    port = std::stoi(url.substr(url.rfind(':') + 1));
  }

  Reply send(const std::string& bytes) const { return Connection(port).send(bytes).reply(); }
  Reply get(const std::string& path) const { return send(request("GET " + path)); }
  Reply post(const std::string& headers, const std::string& body) const {
    return send(request("POST /translate", headers, body));
  }
  Reply translate(const Json& fields) const { return post(kJson, fields.dump()); }

  void expect_clean_stop() {
    process.signal(SIGTERM);
    const Outcome outcome = process.wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  Process process;
  int port = 0;
};

void expect_refusal(const Reply& reply, int status, const std::string& part) {
  EXPECT_EQ(reply.status, status) << reply.body;
  EXPECT_THAT(reply.json().value("error", ""), HasSubstr(part));
}

class Serve : public ::testing::Test {
 protected:
  const Arguments sources_ = split_lines(read_file(stored("pairs.vi")));
  const Arguments targets_ = split_lines(read_file(stored("pairs.en")));
};

TEST_F(Serve, SpeaksLibreTranslateInJsonAndForms) {
  Served server;
  const auto text_of = [](const Reply& reply) { return reply.json()["translatedText"]; };
  EXPECT_EQ(
      server.translate({{"q", sources_[0]}, {"source", "vi"}, {"target", "EN"}, {"format", "text"}})
          .json(),
      Json({{"translatedText", targets_[0]}}));
  EXPECT_EQ(text_of(server.translate({{"q", sources_}})), Json(targets_));
  EXPECT_EQ(text_of(server.translate({{"q", Json::array()}})), Json::array());
  EXPECT_EQ(text_of(server.translate({{"q", ""}})), "");
  EXPECT_EQ(text_of(server.translate({{"q", sources_[0] + "\r\n\n" + sources_[1] + "\n"}})),
            targets_[0] + "\r\n\n" + targets_[1] + "\n");
  EXPECT_EQ(
      server.translate({{"q", ""}, {"source", "auto"}}).json()["detectedLanguage"]["language"],
      "vi");

  const Json wanted = text_of(server.translate({{"q", "một hai"}}));
  const std::string form = "q=m%E1%BB%99t+hai&source=vi&target=en";
  EXPECT_EQ(text_of(server.post(kForm, form)), wanted);
  EXPECT_EQ(text_of(server.post(kForm, form + "&padding=" + std::string(20'000, 'x'))), wanted);
  EXPECT_EQ(text_of(server.post(kForm, form + "&q=m%E1%BB%99t+hai")),
            Json::array({wanted, wanted}));
  EXPECT_EQ(text_of(server.post(kForm, "q=một+hai+=+ba")),
            text_of(server.translate({{"q", "một hai = ba"}})));
  EXPECT_EQ(text_of(server.post(kForm, R"({"q": "một hai"})")), wanted);
  EXPECT_EQ(text_of(server.send(request("POST /translate?" + form))), wanted);
  EXPECT_EQ(text_of(server.post("Content-Type: multipart/form-data; boundary=b\r\n",
                                "--b\r\nContent-Disposition: form-data; name=\"q\"\r\n\r\n"
                                "một hai\r\n--b--\r\n")),
            wanted);

  const Reply page = server.get("/");
  EXPECT_THAT(page.body, HasSubstr("<textarea"));
  EXPECT_THAT(page.headers, HasSubstr("script-src 'self'"));
  EXPECT_THAT(page.headers, Not(HasSubstr("Access-Control")));
  EXPECT_THAT(server.get("/page.js").body, HasSubstr("textContent"));
  server.expect_clean_stop();
}

TEST_F(Serve, GivesTheTextAndAlternativesOfTheLibraryAndTheCommandLine) {
  const Arguments flags = {"--device=cpu", "--threads=1", "--beam_width=4",
                           "--tgt_max_len_infer=2"};
  Served server(flags);
  const Json reply = server.translate({{"q", sources_}, {"alternatives", 2}}).json();
  const Arguments translate = Arguments{"translate", "--model", stored("model")} + flags;
  const std::string input = read_file(stored("pairs.vi"));
  const Arguments best = split_lines(succeed(translate, input).out);
  ASSERT_NE(best, targets_);
  EXPECT_EQ(reply["translatedText"], Json(best));
  EXPECT_EQ(Translator(stored("model"), flags).translate(sources_), best);
  const Arguments ranked =
      split_lines(succeed(translate + Arguments{"--num_translations_per_input=3"}, input).out);
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    EXPECT_EQ(reply["alternatives"][i], Json::array({ranked.at(3 * i + 1), ranked.at(3 * i + 2)}));
  }
  EXPECT_TRUE(reply.contains("warnings")) << "about the translations that were cut";
  EXPECT_EQ(server.post(kForm, "alternatives=2&q=" + sources_[0]).json()["alternatives"],
            reply["alternatives"][0]);
  server.expect_clean_stop();
}

TEST_F(Serve, ChoosesAmongSeveralModelsByLanguage) {
  const TempDir folder;
  fs::copy(stored("model"), folder / "other");
  Json settings = Json::parse(read_file(folder / "other/baton.json"));
  settings["src"] = "de";
  settings["tgt_max_len_infer"] = 1;
  folder.write("other/baton.json", settings.dump());
  Served server({"--model", folder / "other"});
  EXPECT_EQ(server.get("/languages").json(), Json::parse(R"([
      {"code": "de", "name": "German", "targets": ["en"]},
      {"code": "en", "name": "English", "targets": []},
      {"code": "vi", "name": "Vietnamese", "targets": ["en"]}])"));
  const auto from = [&](const char* source) {
    return server.translate({{"q", sources_}, {"source", source}, {"target", "en"}});
  };
  EXPECT_EQ(from("vi").json()["translatedText"], Json(targets_));
  for (const std::string& text : from("de").json().at("translatedText").get<Arguments>()) {
    EXPECT_THAT(text, ::testing::MatchesRegex("[a-z]+"));
  }
  expect_refusal(from("auto"), 400, "several models fit");
  expect_refusal(from("fr"), 400, "translates vi to en, de to en");

  const std::string port = "--port=" + std::to_string(server.port);
  expect_failure(run_baton(serve_command({port})), 1, {"cannot listen", "in use"});
  expect_failure(run_baton(serve_command({"--model", stored("model")})), 2, {"second --model"});
  expect_failure(run_baton(serve_command({"--api_key="})), 2, {"--api_key is empty"});
  server.expect_clean_stop();
}

TEST_F(Serve, RefusesBadRequestsAndHarmsNoOthers) {
  Served server({"--max_request_bytes=20000", "--max_request_lines=3"});
  std::string long_line;
  for (int i = 0; i < 5000; ++i) long_line += "ba ";
  struct Case {
    std::string bytes;
    int status;
    std::string part;
  };
  const auto json = [](const std::string& body) { return request("POST /translate", kJson, body); };
  const std::vector<Case> cases = {
      {json("{"), 400, "not JSON"},
      {json("[]"), 400, "not a JSON object"},
      {json(std::string(9000, '[')), 400, "nesting"},
      {json("{}"), 400, "q is required"},
      {json(R"({"q": ["a", 1]})"), 400, "list of strings"},
      {json(R"({"q": "a", "source": 1})"), 400, "source must be"},
      {json(R"({"q": "a", "alternatives": 11})"), 400, "from 0 to 10"},
      {json(R"({"q": "a", "format": "html"})"), 400, "format"},
      {json(R"({"q": ["a", "b\nc\u0000"]})"), 400, "q[1], line 2: "},
      {json(R"({"q": ["a\nb", "c\nd"]})"), 413, "3 lines"},
      {json(Json{{"q", long_line}}.dump()), 400, "4096"},
      {json(std::string(20'001, ' ')), 413, "20000 bytes"},
      {request("POST /translate", kForm, "q=caf%E9"), 400, "UTF-8"},
      {request("POST /translate", "Content-Type: multipart/form-data\r\n"), 400, "headers"},
      {"POST /translate HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: "
       "chunked\r\n\r\n4E21\r\n" +
           std::string(0x4E21, 'x') + "\r\n0\r\n\r\n",
       413, "20000 bytes"},
      {request("GET /translate"), 405, "takes POST"},
      {request("POST /detect"), 404, "POST /translate"},
      {"not HTTP\r\n\r\n", 400, "not a request"}};

  // Each bad request has good ones in flight on both sides of it.
  std::deque<Connection> good;
  std::deque<Connection> bad;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    good.emplace_back(server.port).send(json(Json{{"q", sources_[i]}}.dump()));
    if (i < cases.size()) bad.emplace_back(server.port).send(cases[i].bytes);
  }
  Connection(server.port).send(head("POST /translate", kJson, 100) + "{");
  for (std::size_t i = 0; i < cases.size(); ++i) {
    expect_refusal(bad.at(i).reply(), cases[i].status, cases[i].part);
  }
  bad.clear();
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    EXPECT_EQ(good[i].reply().json()["translatedText"], targets_[i]);
  }
  server.expect_clean_stop();
}

TEST_F(Serve, TakesAKeyAndAnOrigin) {
  Served server({"--allow_origin=https://example.org"}, {"BATON_API_KEY=sesame"});
  for (const char* key : {"", "sesam", "sesamesesame", "Sesame"}) {
    expect_refusal(server.translate({{"q", "ba"}, {"api_key", key}}), 403, "api_key");
  }
  expect_refusal(server.translate({{"q", "ba"}}), 403, "api_key");
  EXPECT_EQ(server.translate({{"q", "ba"}, {"api_key", "sesame"}}).status, 200);
  EXPECT_EQ(server.post(kForm, "q=ba&api_key=sesame").status, 200);
  EXPECT_EQ(server.post("Authorization: Bearer sesame\r\n", "q=ba").status, 200);
  EXPECT_EQ(server.get("/health").json()["needs_api_key"], true);
  const Reply preflight = server.send(request("OPTIONS /translate"));
  EXPECT_EQ(preflight.status, 204);
  EXPECT_THAT(preflight.headers, HasSubstr("Access-Control-Allow-Origin: https://example.org"));
  server.expect_clean_stop();
  EXPECT_THAT(server.process.err_so_far(), Not(HasSubstr("sesame")));
}

TEST_F(Serve, LimitsItsQueueAndFinishesItAfterSigterm) {
  Served server({"--max_requests=1"});
  const std::string body = Json{{"q", sources_[0]}}.dump();
  Connection in_hand(server.port);
  in_hand.send(head("POST /translate", kJson, body.size()));
  ASSERT_TRUE(eventually([&] { return server.get("/health").json()["requests"] == 1; }));
  const Reply busy = server.post(kJson, body);
  expect_refusal(busy, 429, "limit of 1");
  EXPECT_THAT(busy.headers, HasSubstr("Retry-After"));

  server.process.signal(SIGTERM);
  ASSERT_TRUE(eventually(
      [&] { return server.process.err_so_far().find("Stopping") != std::string::npos; }));
  EXPECT_EQ(in_hand.send(body).reply().json()["translatedText"], targets_[0]);
  EXPECT_EQ(server.process.wait().status, 0);
}

}  // namespace
}  // namespace baton::testing
