// Explain: paste a topology, logs and benchmarks, and read the answer.
"use strict";

const explain = {
  command: "railmap explain -",

  start() {
    byId("explain-text").addEventListener("paste", () => setTimeout(() => this.answer()));
    byId("explain-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.answer();
    });
  },

  add(texts) {
    byId("explain-text").value = [byId("explain-text").value, ...texts].filter(Boolean).join("\n");
    this.answer();
  },

  async answer() {
    const machine = byId("explain-machine").value.trim();
    const asked = this.asked = ask("explain", { text: byId("explain-text").value, machine });
    const view = await asked;
    if (asked !== this.asked) return;
    const quoted = `'${machine.replaceAll("'", "'\\''")}'`;
    this.command = `railmap explain -${machine && ` --topo ${quoted}`}`;
    fill(byId("explanation"), view.error ? banner("incomplete", "Cannot tell: ", view.error)
      : rendered(view.html.explanation));
    byId("explanation").firstChild.scrollIntoView({ block: "nearest" });
    app.showFrame();
  },
};
