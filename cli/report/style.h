#pragma once

#include <cstddef>

namespace ramet::cli {

/// The style sheet defines --colour0 and so on.
inline constexpr size_t kRunColours = 8;

inline constexpr char kStyleSheet[] = R"css(
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --ink: #1b2129; --muted: #5f6b7a; --rule: #e5e8ed;
  --hit: #14705d; --miss: #d9480f;
  --colour0: #2563d9; --colour1: #e0700b; --colour2: #0d9676; --colour3: #c2378f;
  --colour4: #7a52d1; --colour5: #0e9bc0; --colour6: #8c7a0b; --colour7: #64707f;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #101318; --card: #191e25; --ink: #e4e8ee; --muted: #97a3b3; --rule: #2b323c;
    --hit: #1b7d69; --miss: #d4551f;
    --colour0: #69a1ff; --colour1: #ffa24d; --colour2: #3ed0a8; --colour3: #f279c3;
    --colour4: #b196ff; --colour5: #5cd3f2; --colour6: #d6c24d; --colour7: #a9b3c1;
  }
}

* { box-sizing: border-box; }
body {
  margin: 0; background: var(--page); color: var(--ink); print-color-adjust: exact;
  font: 14px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif;
  font-variant-numeric: tabular-nums;
}
main { max-width: 1240px; margin: auto; padding: 24px 24px 48px; }
main, .stack, .grid { display: grid; grid-template-columns: minmax(0, 1fr); gap: 14px; }
.grid { grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); }
header, figcaption { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 10px; }
header { justify-content: space-between; }
h1, h2, h3 { margin: 0; font-weight: 600; overflow-wrap: anywhere; }
h1 { font-size: 24px; letter-spacing: -.01em; }
h2 { font-size: 17px; margin: 10px 0; }
h3 { font-size: 14px; }
small, .key { color: var(--muted); font-size: 12px; }
code, pre { font: 12.5px/1.55 ui-monospace, Menlo, Consolas, monospace; }
pre { margin: 10px 0 0; white-space: pre-wrap; overflow-wrap: anywhere; }
summary { cursor: pointer; font-weight: 600; }
.card {
  margin: 0; padding: 12px 16px; background: var(--card); border: 1px solid var(--rule); border-radius: 10px;
  break-inside: avoid;
}
.wide { grid-column: 1 / -1; }
.scroll { overflow-x: auto; }
.warning { border-left: 4px solid var(--miss); overflow-wrap: anywhere; }
.label { unicode-bidi: isolate; overflow-wrap: anywhere; }
.label::before {
  content: ""; display: inline-block; width: 10px; height: 10px; margin-right: 8px; border-radius: 50%;
  background: var(--run);
}

.list { width: 100%; border-collapse: collapse; text-align: left; }
.list th, .list td { padding: 6px 10px; }
.list thead th { color: var(--muted); font-size: 12px; font-weight: 500; }
.list tbody tr { border-top: 1px solid var(--rule); }
.list tbody tr:hover { background: var(--page); }
.list tbody th { font-weight: 600; }
.list th:has(.label), .differences td { min-width: 10em; overflow-wrap: anywhere; }
.summary tr > :not(:first-child) { text-align: right; white-space: nowrap; }

svg { display: block; width: 100%; margin-top: 6px; overflow: visible; }
text { fill: var(--muted); font-size: 11.5px; text-anchor: middle; }
text.y { text-anchor: end; dominant-baseline: central; }
.rule { stroke: var(--rule); }
.axis { stroke: var(--muted); opacity: .5; }
.series { transition: opacity .15s; }
.series polyline, .roc polyline { fill: none; stroke: var(--run); stroke-width: 1.8; stroke-linejoin: round; }
.series polygon { fill: var(--run); stroke: var(--run); stroke-linejoin: round; opacity: .25; }
.series circle { fill: var(--run); stroke: var(--card); }
.validated .train polyline { stroke-width: 1.2; opacity: .5; }
.validation polyline { stroke-width: 2.2; }
.square { max-width: 420px; margin-inline: auto; }
.diagonal { stroke: var(--muted); stroke-dasharray: 4 4; opacity: .6; }
.points circle { fill: var(--run); opacity: .45; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; margin: 8px 0 0; font-size: 12px; }
.probe { fill: var(--ink); opacity: 0; }
.probe:hover { opacity: .08; }
.key.train { margin-left: auto; }
.key::before { content: ""; display: inline-block; width: 18px; margin-right: 6px; vertical-align: middle; }
.key.train::before { border-top: 1px solid; }
.key.validation::before { border-top: 3px solid var(--ink); }

.matrix { width: 100%; margin-top: 6px; border-spacing: 2px; font-size: 12px; text-align: center; }
.matrix th { font-weight: 500; }
.matrix th span { display: inline-block; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
.matrix th span { max-inline-size: 9em; vertical-align: bottom; }
.matrix thead tr { vertical-align: bottom; }
.matrix tbody th, .matrix .corner { width: 1%; padding-right: 6px; text-align: right; }
.matrix tbody td { width: 4%; padding: 4px 2px; border-radius: 4px; }
.upright thead th span { writing-mode: vertical-rl; text-orientation: sideways; rotate: 180deg; }
.hit { background: color-mix(in srgb, var(--hit) var(--tint), var(--card)); }
.miss { background: color-mix(in srgb, var(--miss) var(--tint), var(--card)); }
.deep { color: #fff; }
.none { color: color-mix(in srgb, var(--muted) 45%, var(--card)); }
.rate { color: var(--muted); font-size: 11px; }
.corner { min-width: 7.5em; }

@media (max-width: 520px) {
  main { padding: 12px; }
  text { font-size: 16px; }
}
)css";

}  // namespace ramet::cli
