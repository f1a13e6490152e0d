// The budget: a form for the job's flags, and what the planner says of that job.
"use strict";

const MAIN_FIELDS = { nodes: "Nodes", stack: "Library", pattern: "Pattern",
                      "message-size": "Message size", env: "The library's variables" };
const DEGREE_FIELDS = ["tp", "cp", "ep", "pp", "dp", "etp", "order", "experts"];
const WORKLOAD_FIELDS = ["seq-len", "micro-batch", "global-batch", "activation-bytes", "dispatch-bytes",
                         "gradient-bytes", "sequence-parallel", "recompute", "fsdp", "virtual-stages",
                         "uneven-stages", "gpu-memory"];
const HINTS = { "message-size": "8", env: "KEY=VALUE, one on each line" };

const budget = {
  fields: [],
  sizes: [], // the node counts that the slider steps through
  view: null,

  start({ fields }, replan) {
    this.fields = fields;
    this.replan = replan;
    for (const field of fields) {
      const group = field.name in MAIN_FIELDS ? "main"
        : DEGREE_FIELDS.includes(field.name) ? "degree"
        : WORKLOAD_FIELDS.includes(field.name) ? "workload" : "other";
      byId(`${group}-fields`).append(...this.controls(field));
      if (group !== "main" && field.value) byId(`${group}-fields`).parentNode.open = true;
    }
    for (const name of ["pattern", "message-size", "env"])
      byId("main-fields").append(byId(`field-${name}`).parentNode);
    byId("job").addEventListener("submit", (event) => event.preventDefault());
    byId("job").addEventListener("input", ({ target }) => {
      if (target.id === "slider") byId("field-nodes").value = this.sizes[target.value];
      clearTimeout(this.typing);
      if (target.matches("[type=text], textarea")) this.typing = setTimeout(replan, 250);
      else replan();
    });
    byId("workload").addEventListener("drop", async (event) => {
      if (!event.dataTransfer.files[0]) return;
      event.preventDefault();
      event.stopPropagation();
      byId("workload").value = await readText(event.dataTransfer.files[0]);
      replan();
    });
    addEventListener("resize", () => this.redraw());
  },

  controls({ name, kind, help, choices, value }) {
    const [chosen, version] = name === "stack" ? (value ?? "").split("@") : [value];
    const attributes = { id: `field-${name}`, title: help.replaceAll("`", ""), spellcheck: "false", placeholder: HINTS[name] };
    const control = {
      flag: () => h("input", { ...attributes, type: "checkbox", checked: value ? "" : null }),
      lines: () => h("textarea", { ...attributes, rows: 3, wrap: "off" }, value.join("\n")),
      choice: () => h("select", attributes, choices.map((choice) =>
        h("option", { selected: choice === chosen?.toLowerCase() ? "" : null }, choice))),
      text: () => h("input", { ...attributes, type: "text", value }),
    }[kind]();
    const label = h("label", { class: kind }, MAIN_FIELDS[name] ?? `--${name}`, control);
    if (name === "nodes")
      return [label, h("input", { id: "slider", type: "range", min: 0, "aria-label": "Nodes" })];
    if (name === "stack")
      return [label, h("label", {}, "Version",
        h("input", { id: "stack-version", type: "text", value: version, placeholder: "newest" }))];
    return [label];
  },

  // The form as flags: text, a list of it, true, or null for one that is not set.
  job() {
    const job = {};
    for (const { name, kind } of this.fields) {
      const control = byId(`field-${name}`);
      if (kind === "flag") job[name] = control.checked;
      else if (kind === "lines") job[name] = control.value.split("\n").map((text) => text.trim()).filter(Boolean);
      else job[name] = control.value.trim() || null;
    }
    const version = byId("stack-version").value.trim();
    if (version) job.stack += `@${version}`;
    else if (byId("field-stack").selectedIndex === 0) job.stack = null;
    return job;
  },

  // A remedy's setting is made of KEY=VALUE words, and of flags with their values.
  apply(setting) {
    const words = setting.split(" ");
    while (words.length > 0) {
      const word = words.shift();
      const control = byId(`field-${word.slice(2)}`);
      if (!word.startsWith("--")) {
        const others = this.job().env.filter((old) => old.split("=")[0] !== word.split("=")[0]);
        byId("field-env").value = [...others, word].join("\n");
      } else if (control.type === "checkbox") {
        control.checked = true;
      } else if (word === "--stack") {
        [control.value, byId("stack-version").value = ""] = words.shift().split("@");
      } else {
        control.value = words.shift();
      }
      control?.closest("details")?.setAttribute("open", "");
    }
    byId("field-env").focus({ preventScroll: true });
    this.replan();
  },

  canApply(setting) {
    return setting.split(" ").every((word, i, words) => (word.startsWith("--")
      ? byId(`field-${word.slice(2)}`) : word.includes("=") || words[i - 1]?.startsWith("--")));
  },

  moveSlider(job) {
    const slider = byId("slider");
    slider.disabled = !job;
    if (!job) return;
    this.sizes = job.sweep.map((point) => point.nodes);
    slider.max = this.sizes.length - 1;
    if (document.activeElement !== slider)
      slider.value = this.sizes.findLastIndex((nodes, i) => i === 0 || nodes <= job.nodes);
    slider.ariaValueText = plural(job.nodes, "node");
  },

  redraw() {
    if (!this.view) return;
    const { curve, plan } = this.view;
    fill(byId("curve"), curve && [drawCurve(curve, plan.budget),
      aside(`${curve.origin}.${curve.mark ? ` This GPU-posted curve is ${curve.mark}.` : ""}`)]);
  },

  show(view) {
    this.view = view;
    this.moveSlider(view.plan.budget);
    this.redraw();
    fill(byId("verdict"), rendered(view.html.verdict));
    fill(byId("details"),
      view.outgrows_run && notice("The job is larger than the run's good hosts, so only the run's model and machine are used."),
      rendered(view.html.warnings), rendered(view.html.details));
    // The only cards in the details are the remedies, in the plan's order.
    byId("details").querySelectorAll(".card h3").forEach((title, i) => {
      const { setting } = view.plan.budget.remedies[i];
      if (this.canApply(setting)) title.append(" ", h("button", { click: () => this.apply(setting) }, "Try it"));
    });
  },
};
