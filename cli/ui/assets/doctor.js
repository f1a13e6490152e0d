// Doctor: the checks of the host that serves the page.
"use strict";

const doctor = {
  start() {
    byId("doctor-again").addEventListener("click", () => this.load());
  },

  async load() {
    const view = await ask("doctor");
    const [verdict, ...checks] = view.error ? [banner("fail", "Doctor could not run", view.error)]
      : rendered(view.html.doctor);
    fill(byId("doctor-verdict"), verdict,
      aside("These checks are of the host where railmap ui runs, whatever topology the other views " +
            "show. For the hosts of a run, see Verdict."));
    fill(byId("doctor-checks"), checks);
  },
};
