#include "src/serve/page.h"

namespace baton::serve {

std::string_view page_html() {
  return R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Baton</title>
<link rel="icon" href="data:,">
<style>
  :root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
  body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
  h1 { font-size: 1.4rem; }
  h2 { font-size: 1rem; margin-bottom: 0; }
  button, input, select, textarea { font: inherit; }
  button, input, select { padding: .3rem .7rem; }
  [hidden] { display: none !important; }
  .bar { display: flex; flex-wrap: wrap; gap: .7rem 1.5rem; align-items: center; margin: 1rem 0; }
  .panes { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(17rem, 1fr)); }
  .panes label { display: flex; flex-direction: column; gap: .3rem; }
  textarea, output { box-sizing: border-box; flex: 1; min-height: 12rem; padding: .7rem;
                     border: 1px solid #8888; border-radius: 6px; }
  textarea { resize: vertical; }
  output { background: #8881; }
  output, li { white-space: pre-wrap; overflow-wrap: anywhere; }
  .failed { color: #d33; }
</style>
<h1>Translate with Baton</h1>
<noscript>This page needs JavaScript.</noscript>
<form id="form" method="post">
  <div class="bar">
    <label>Languages <select id="direction"></select></label>
    <label><input id="more" type="checkbox"> Show alternatives</label>
    <label id="key-label" hidden>API key <input id="key" type="password" autocomplete="off"></label>
  </div>
  <div class="panes">
    <label>Text <textarea id="text" dir="auto" autofocus></textarea></label>
    <label>Translation <output id="translation" dir="auto"></output></label>
  </div>
  <div class="bar">
    <button>Translate</button>
    <span id="status" role="status">or press Ctrl+Enter</span>
  </div>
</form>
<section id="others" hidden><h2>Alternatives</h2><ol id="alternatives"></ol></section>
<script src="page.js"></script>
</html>
)html";
}

std::string_view page_script() {
  return R"js("use strict";
const element = (id) => document.getElementById(id);
const directions = [];
let latest = 0;  // The reply to an earlier request must not replace a later one's.

function showStatus(text, failed = false) {
  element("status").textContent = text;
  element("status").className = failed ? "failed" : "";
}

function showTranslation(text, alternatives) {
  element("translation").textContent = text;
  element("alternatives").replaceChildren(...alternatives.map((textContent) =>
      Object.assign(document.createElement("li"), {textContent, dir: "auto"})));
  element("others").hidden = alternatives.length === 0;
}

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

async function translate(event) {
  event.preventDefault();
  const turn = ++latest;
  const started = performance.now();
  const direction = directions[element("direction").selectedIndex];
  showStatus("Translating…");
  try {
    const reply = await ask("translate", {
      method: "POST",
      headers: {"Content-Type": "application/json"},
      body: JSON.stringify({
        ...direction,
        q: element("text").value,
        alternatives: element("more").checked ? 3 : 0,
        api_key: element("key").value,
      }),
    });
    if (turn !== latest) return;
    element("translation").lang = direction?.target ?? "";
    showTranslation(reply.translatedText, reply.alternatives ?? []);
    showStatus(reply.warnings?.join(" ") ?? `${Math.round(performance.now() - started)} ms`);
  } catch (failure) {
    if (turn !== latest) return;
    showTranslation("", []);
    showStatus(failure.message, true);
  }
}

async function start() {
  const [languages, health] = await Promise.all([ask("languages"), ask("health")]);
  const names = new Map(languages.map(({code, name}) => [code, name]));
  for (const {code, name, targets} of languages) {
    for (const target of targets) {
      directions.push({source: code, target});
      element("direction").add(new Option(`${name} → ${names.get(target)}`));
    }
  }
  element("key-label").hidden = !health.needs_api_key;
}

element("form").addEventListener("submit", translate);
element("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate(event);
});
start().catch((failure) => showStatus(failure.message, true));
)js";
}

}  // namespace baton::serve
