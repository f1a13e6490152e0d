// Verdict: the cluster, then one host, then one port.
"use strict";

const measurements = {
  run: null,
  picks: 0, // so that a late answer does not replace a newer one

  async load() {
    const run = await ask("run");
    if (!run.hosts) {
      fill(byId("measurements"),
        banner(null, "There is no run to show", run.error ?? "Start railmap ui with --run RUN."),
        h("p", {}, "A rehearsal makes one without a cluster:"),
        h("pre", {}, "railmap-probe campaign --simulate azure-ndv5 --nodes 128 -o rehearsal\nrailmap ui --run rehearsal"));
      return;
    }
    this.run = run;
    const findings = rendered(run.html.findings);
    fill(byId("measurements"),
      rendered(run.html.verdict),
      h("div", { class: "columns" },
        h("div", {}, this.cluster(), findings.length > 0 && [h("h2", {}, "Findings"), h("div", { id: "findings" }, findings)]),
        h("div", { class: "detail" }, h("div", { id: "host" }), h("div", { id: "port" }))),
      run.conclusions.length > 0 && h("h2", {}, "What the probes concluded"),
      table(["Probe", "Conclusion"], run.conclusions.map((note) =>
        [note.probe, `${note.skipped ? "Skipped. " : ""}${note.message}`])));
    roving(byId("hosts"), (button) => this.pickHost(button.title));
    const [first] = [...this.hostsThatAre("failed"), ...this.hostsThatAre("unproven"), ...run.hosts];
    if (first) await this.pickHost(first);
  },

  stateOf(host) {
    return this.run.states[this.run.hosts.indexOf(host)] ?? "unproven";
  },

  badge(host) {
    return h("span", { class: `status ${TONES[this.stateOf(host)]}` }, this.stateOf(host));
  },

  hostsThatAre(state) {
    return this.run.hosts.filter((_, row) => this.run.states[row] === state);
  },

  hostButton(name, row) {
    const { rails, ports, colours, states } = this.run;
    const classes = ports.slice(row * rails.length, (row + 1) * rails.length);
    const odd = classes.map((kind, i) => (kind === "good" || kind === "absent" ? null : `${rails[i]} ${kind}`));
    return h("button", { role: "radio", title: name, class: TONES[states[row]],
                         "aria-label": [`${name} ${states[row]}`, ...odd.filter(Boolean)].join(", ") },
      s("svg", { viewBox: `0 0 1 ${rails.length}`, preserveAspectRatio: "none" },
        classes.map((kind, i) => s("rect", { y: i, width: 1, height: 0.86, fill: colours[kind] }))));
  },

  cluster() {
    const { hosts, states, colours, origin, basis } = this.run;
    const filter = ({ target }) => {
      const buttons = [...byId("hosts").children];
      for (const button of buttons) button.hidden = !button.title.includes(target.value.trim());
      const first = buttons.find((button) => !button.hidden);
      if (first) this.pickHost(first.title);
    };
    return [
      h("div", { class: "toolbar" }, h("h2", {}, plural(hosts.length, "host")),
        h("input", { id: "find", type: "search", placeholder: "Find a host", "aria-label": "Find a host", input: filter }),
        h("a", { id: "report", href: `report.html?token=${TOKEN}`, target: "_blank" }, "The full report")),
      ["failed", "unproven"].map((state) => this.hostList(state)),
      aside(`Each column is a host: its state on top, then its port on each rail. ${origin}.`),
      h("div", { id: "hosts", role: "radiogroup", "aria-label": "Hosts", class: hosts.length > 256 ? "dense" : null },
        hosts.map((name, row) => this.hostButton(name, row))),
      h("p", { class: "legend" }, "Hosts:", [...new Set(states)].map((state) =>
        h("span", {}, h("span", { class: `swatch ${TONES[state]}` }), state))),
      h("p", { class: "legend" }, "Ports:", Object.entries(colours).map(([kind, colour]) =>
        h("span", {}, s("svg", { viewBox: "0 0 1 1" }, s("rect", { width: 1, height: 1, fill: colour })), kind))),
      basis && aside(basis),
    ];
  },

  hostLink(host, nic, text) {
    const follow = async () => {
      await this.pickHost(host, nic);
      byId("host").querySelector("h2").focus();
    };
    return h("button", { class: "link", click: follow }, text);
  },

  hostList(state, most = 24) {
    const hosts = this.hostsThatAre(state);
    return hosts.length > 0 && h("p", { id: `${state}-hosts`, class: "legend" },
      h("span", { class: `status ${TONES[state]}` }, `${count(hosts.length)} ${state}`),
      hosts.slice(0, most).map((host) => this.hostLink(host, null, host)),
      hosts.length > most && `and ${count(hosts.length - most)} more`);
  },

  async pickHost(host, nic) {
    const pick = ++this.picks;
    markChosen(byId("hosts"), byId("hosts").children[this.run.hosts.indexOf(host)], "aria-checked");
    const view = await ask("host", { host });
    if (pick !== this.picks) return;
    showProblem(view.error);
    if (view.error) return;
    const tones = { good: "good", "in doubt": "warn", untested: "" };
    fill(byId("host"), h("h2", { tabindex: -1 }, host, " ", this.badge(host)),
      view.why && h("p", {}, view.why),
      table(["Port", "State", ">Rate", `>${this.run.share_heading}`, ">Transfers"], view.ports.map((port) => [
        h("button", { class: "link", "data-nic": port.nic, click: () => this.pickPort(host, port.nic) }, port.nic),
        h("span", { class: `status ${tones[port.state] ?? "bad"}` }, port.state),
        port.rate, port.share, port.tests])),
      view.doctor?.length > 0 && h("details", {},
        h("summary", {}, `Doctor: ${plural(view.doctor.length, "check")} did not pass on this host`),
        rendered(view.html.doctor)));
    fill(byId("port"));
    const port = nic ?? (view.ports.find(({ health }) => health !== "good") ?? view.ports[0])?.nic;
    if (port) await this.pickPort(host, port);
  },

  async pickPort(host, nic) {
    const pick = ++this.picks;
    const view = await ask("port", { host, nic });
    if (pick !== this.picks) return;
    showProblem(view.error);
    if (view.error) return;
    for (const button of byId("host").querySelectorAll("[data-nic]"))
      button.closest("tr").classList.toggle("chosen", button.dataset.nic === nic);
    const remarks = { failed: " (a failed host)", unproven: " (an unproven host)" };
    const partner = (other) => (other.host === host && other.nic === nic ? "itself"
      : [other.sent ? "to " : "from ", this.hostLink(other.host, other.nic, `${other.host} ${other.nic ?? ""}`),
         remarks[this.stateOf(other.host)]]);
    fill(byId("port"), h("h2", {}, `${host} ${nic}: ${plural(view.total, "result")}`),
      view.run && aside(`From ${view.run}, the run that decided this port's state.`),
      table(["Test", ">Round", "Partner", ">Result"], view.transfers.map((transfer) => [
        transfer.test, transfer.round, partner(transfer),
        transfer.error ? h("span", { class: "failure" }, transfer.error) : transfer.rate])),
      view.total > view.transfers.length && aside(`The first ${view.transfers.length} are shown.`));
  },
};
