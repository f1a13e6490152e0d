// The frame: the tabs, the command line, and the one plan that two of the views show.
"use strict";

const app = {
  tab: null,
  view: null,
  loaded: new Set(),

  // One request is open at a time; changes made meanwhile go into the next one.
  async replan() {
    this.again = this.asking;
    if (this.asking) return;
    this.asking = true;
    const view = await ask("plan", { topology: placement.topology, job: budget.job(),
                                     workload: byId("workload").value.trim() || null });
    this.asking = false;
    this.problem = view.error;
    document.body.classList.toggle("stale", Boolean(view.error));
    if (!view.error) {
      this.view = view;
      placement.show(view);
      budget.show(view);
    }
    this.showFrame();
    if (this.again) await this.replan();
  },

  showFrame() {
    const planned = this.tab === "placement" || this.tab === "budget";
    const command = planned ? !this.problem && this.view?.command
      : this.tab === "doctor" ? "railmap doctor"
      : this.tab === "explain" ? explain.command : measurements.run?.command;
    showProblem(planned && this.problem);
    fill(byId("command"), command);
    byId("copy").disabled = !command;
    byId("download").hidden = !planned;
    byId("download").disabled = !command;
  },

  async open(name) {
    this.tab = name;
    history.replaceState(null, "", `#${name}`);
    markChosen(byId("tabs"), byId(`tab-${name}`), "aria-selected");
    for (const panel of document.querySelectorAll("[role=tabpanel]")) panel.hidden = panel.id !== name;
    budget.redraw();
    this.showFrame();
    if (this.loaded.has(name)) return;
    this.loaded.add(name);
    await { doctor, measurements }[name]?.load();
    this.showFrame();
  },

  async copy() {
    getSelection().selectAllChildren(byId("command"));
    try {
      await navigator.clipboard.writeText(byId("command").textContent);
      fill(byId("copy"), "Copied");
    } catch {
      fill(byId("copy"), "Press Ctrl-C");
    }
    fill(byId("said"), byId("copy").textContent);
    setTimeout(() => fill(byId("copy"), "Copy command"), 2000);
  },

  async start() {
    const start = await ask("start");
    if (start.error) {
      showProblem(start.error);
      return;
    }
    for (const view of [placement, budget, doctor, explain]) view.start(start, () => this.replan());
    roving(byId("tabs"), (tab) => this.open(tab.getAttribute("aria-controls")));
    byId("copy").addEventListener("click", () => this.copy());
    byId("download").addEventListener("click", () =>
      download("plan.json", this.view.files.find((file) => file.name === "plan.json").text));
    const wanted = location.hash.slice(1);
    this.open(byId(`tab-${wanted}`) ? wanted : start.has_run ? "measurements" : "placement");
    await this.replan();
    scrollTo(0, 0);
  },
};

app.start();
