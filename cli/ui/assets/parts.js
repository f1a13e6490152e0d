// What the views are built from. Text enters the page as text nodes, or escaped by the server.
"use strict";

const TOKEN = new URLSearchParams(location.search).get("token");
const TONES = { ok: "good", pass: "good", near: "warn", warn: "warn", unknown: "warn",
                incomplete: "warn", over: "bad", fail: "bad", good: "good", unproven: "warn", failed: "bad" };

const byId = (id) => document.getElementById(id);
const count = (number) => (number === null ? "unknown" : number.toLocaleString("en-US"));
const percent = (share) => (share === null ? "unknown" : `${(100 * share).toFixed(0)}%`);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// Messages quote a command in backticks. Gives the text's parts, with each command as code.
const withCode = (text) => text.split(/(?<![^\s(])`([^`\n]+)`(?![^\s.,;:)])/)
  .map((part, i) => (i % 2 ? h("code", {}, part) : part));
const VERBATIM = "pre, code, textarea, option, text";

// Children may be nested lists; those that are null or false are left out.
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string" && !element.matches(VERBATIM)) element.append(...withCode(child));
    else if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

const h = (tag, attributes = {}, ...children) =>
  populate(document.createElement(tag), attributes, children);
const s = (tag, attributes = {}, ...children) =>
  populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const banner = (verdict, lead, text) =>
  h("div", { class: `banner ${TONES[verdict] ?? ""}` }, h("p", {}, h("strong", {}, lead), text));
const notice = (text) => text && h("div", { class: "notice" }, h("p", {}, text));
const aside = (...text) => h("p", { class: "aside" }, text);
const line = (label, text) => text && h("p", {}, h("strong", {}, `${label} `), text);

// A document of the server's, which escapes all of its text, as in report.html.
function rendered(html) {
  const { body } = new DOMParser().parseFromString(html, "text/html");
  for (const element of body.querySelectorAll("*"))
    for (const node of [...element.childNodes])
      if (node.data?.includes("`") && !element.matches(VERBATIM)) node.replaceWith(...withCode(node.data));
  return [...body.children];
}

const tiles = (rows) => h("div", { class: "tiles" }, h("ul", {}, rows.map(
  ([id, label, value, detail]) => h("li", {}, label, h("strong", { id }, value), detail))));

// A heading that starts with ">" marks a column of figures.
function table(headings, rows) {
  const align = (column) => (headings[column].startsWith(">") ? "right" : null);
  const cells = (tag, row) => h("tr", {}, row.map((cell, i) => h(tag, { align: align(i) }, cell)));
  return rows.length > 0 && h("div", { class: "table" }, h("table", {},
    h("thead", {}, cells("th", headings.map((heading) => heading.replace(">", "")))),
    h("tbody", {}, rows.map((row) => cells("td", row)))));
}

// Makes a group one tab stop whose members the arrow keys choose. Up and down follow the layout.
function roving(group, choose) {
  group.addEventListener("keydown", (event) => {
    const members = [...group.querySelectorAll("button:not([hidden])")];
    const at = members.indexOf(event.target);
    const across = members.filter((member) => member.offsetTop === members[0].offsetTop).length;
    const row = across === members.length ? 1 : across;
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - row, ArrowDown: at + row,
                 Home: 0, End: members.length - 1 }[event.key];
    if (at < 0 || to === undefined || event.altKey) return;
    event.preventDefault();
    if (!members[to]) return;
    members[to].focus();
    choose(members[to]);
  });
  group.addEventListener("click", (event) => {
    const member = event.target.closest("button");
    if (member) choose(member);
  });
}

function markChosen(group, chosen, state) {
  for (const member of group.querySelectorAll("button")) {
    member.setAttribute(state, member === chosen);
    member.tabIndex = member === chosen ? 0 : -1;
  }
}

function showProblem(text) {
  fill(byId("problem"), text).hidden = !text;
}

let openRequests = 0;

// Always resolves: to the answer, or to { error }.
async function ask(endpoint, body = {}) {
  document.body.ariaBusy = ++openRequests > 0;
  try {
    const reply = await fetch(`api/${endpoint}?token=${TOKEN}`,
                              { method: "POST", body: JSON.stringify(body) });
    return await reply.json();
  } catch {
    return { error: "railmap ui does not answer. Is it still running, and is the tunnel up?" };
  } finally {
    setTimeout(() => { document.body.ariaBusy = --openRequests > 0; });
  }
}

function download(name, text) {
  const address = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 10000);
}
