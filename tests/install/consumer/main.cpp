// Usage: consumer MODEL [FLAG...] < INPUT

#include <baton/translator.h>

#include <iostream>

int main(int argc, char** argv) {
  std::vector<std::string> sentences;
  for (std::string line; std::getline(std::cin, line);) sentences.push_back(line);
  try {
    baton::Translator translator(argv[1], std::vector<std::string>(argv + 2, argv + argc));
    for (const std::string& line : translator.translate(sentences)) std::cout << line << '\n';
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
