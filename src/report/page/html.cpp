#include "src/report/page/html.h"

#include <fmt/format.h>

#include <cmath>

#include "data/text/utf8.h"

namespace baton::report {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// A shape or a swatch takes its colour from a class: a use of time, or `c0` to `c5`.
constexpr std::string_view kStyle = R"css(
:root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2230;--soft:#5d6779;
--line:#e3e6ec;--accent:#2563d9;--wash:#eef3fd;--idle:#c3c9d4}
@media(prefers-color-scheme:dark){:root{--page:#11141a;--card:#1a1f28;--ink:#e8ebf1;--soft:#99a3b5;
--line:#2c3340;--accent:#6ea1ff;--wash:#1f2a3f;--idle:#4a5364}}
.compute,.c0{--c:#2f6fe4}.forward{--c:#3f9be8}.backward{--c:#1b449c}.update{--c:#6d63e0}
.communication,.c1{--c:#ee7c1b}.pipeline_idle{--c:var(--idle)}.data,.c4{--c:#d93a4a}.evaluation,.c2{--c:#1c9c74}
.saving,.c3{--c:#b04fc4}.host,.c5{--c:#d9b021}.measured{--c:var(--ink)}.ideal{--c:var(--soft)}
*{box-sizing:border-box}
body{margin:0;background:var(--page);color:var(--ink);
font:15px/1.5 Inter,system-ui,-apple-system,"Segoe UI",Roboto,sans-serif;overflow-wrap:anywhere}
main{max-width:1080px;margin:0 auto;padding:32px 20px 48px}
h1{margin:0;font-size:28px;line-height:1.25;letter-spacing:-.02em}
h2{margin:0;font-size:18px;letter-spacing:-.01em}h3{margin:0;font-size:14px}
p{margin:4px 0 14px;color:var(--soft)}p:last-child{margin-bottom:0}
code{font:.92em ui-monospace,Menlo,Consolas,monospace;color:var(--ink);white-space:nowrap}
.brand{color:var(--accent);font-size:12px;font-weight:700;letter-spacing:.1em}
section,.tile{background:var(--card);border:1px solid var(--line);border-radius:12px}
section{margin-top:16px;padding:20px 24px}
.tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(132px,1fr));gap:12px}
.tile{padding:12px 16px;color:var(--soft);font-size:13px}
.tile b{display:block;color:var(--ink);font-size:24px;letter-spacing:-.02em}
.charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(380px,100%),1fr));
gap:18px 32px;margin-top:12px}
figure{margin:0}figcaption{display:flex;flex-wrap:wrap;justify-content:space-between;gap:0 16px}
.legend{display:flex;flex-wrap:wrap;gap:2px 18px;color:var(--soft);font-size:13px}
.legend b{color:var(--ink)}
.legend i{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:3px;
background:var(--c)}
.verdict{margin-top:16px;padding:12px 16px;border-radius:8px;background:var(--wash);
color:var(--ink)}
.wide{overflow-x:auto;margin:8px 0}.wide svg{min-width:720px}
svg{display:block;width:100%;height:auto}
svg text{fill:var(--soft);font-size:12px;font-variant-numeric:tabular-nums}
svg .name{fill:var(--ink);font-size:13px;font-weight:600}
svg .on{fill:#fff;font-size:11px;pointer-events:none}
svg .grid{stroke:var(--line)}svg rect,svg circle{fill:var(--c)}svg rect:hover{opacity:.75}
svg polyline{fill:none;stroke:var(--c);stroke-width:2;stroke-linejoin:round}
svg polyline.ideal{stroke-width:1;stroke-dasharray:4 4}
summary{cursor:pointer;font-size:18px;font-weight:700}
dl{display:grid;grid-template-columns:minmax(120px,max-content) 1fr;gap:3px 24px;font-size:13px}
.sample{margin:12px 0 0;padding-top:12px;border-top:1px solid var(--line);font-size:14px}
dt{color:var(--soft)}dd{margin:0}dd,h1{unicode-bidi:isolate}
)css";

void append_valid(std::string& html, std::string_view text) {
  for (const char c : text) {
    if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      html += fmt::format("&#{};", static_cast<int>(c));
    } else if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      html += kReplacement;
    } else {
      html += c;
    }
  }
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string html;
  for (std::size_t bad = 0; (bad = data::find_invalid_utf8(text)) != std::string_view::npos;) {
    append_valid(html, text.substr(0, bad));
    html += kReplacement;
    text.remove_prefix(bad + 1);
  }
  append_valid(html, text);
  return html;
}

std::string short_number(double number) {
  const double size = std::abs(number);
  if (size < 999.5 || size >= 999.5e6) return fmt::format("{:.3g}", number);
  return size < 999.5e3 ? fmt::format("{:.3g}K", number / 1e3)
                        : fmt::format("{:.3g}M", number / 1e6);
}

std::string html_page(std::string_view title, std::string_view body) {
  return fmt::format(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta http-equiv=Content-Security-Policy "
      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
      "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
      "<title>{}</title>\n<style>{}</style>\n<main>\n{}</main>\n</html>\n",
      escaped(title), kStyle, body);
}

}  // namespace baton::report
