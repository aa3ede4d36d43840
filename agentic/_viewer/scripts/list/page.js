// The page of all runs as a whole: its two views, and the header that they share.

import { Filters } from "#list/filters.js";
import { OverviewView } from "#list/overview.js";
import { RunList } from "#list/run-list.js";
import { byId, find } from "#shared/dom.js";
import { showingErrors } from "#shared/server.js";

/** The value of the parameter `view` that each link of the header leads to. */
const VIEWS = { "to-list": "", "to-overview": "overview" };

export class ListPage {
  #filters = new Filters(() => this.#onAddressChange());
  #list = new RunList(this.#filters);
  #overview = new OverviewView(this.#filters);

  constructor() {
    for (const [id, view] of Object.entries(VIEWS)) {
      byId(id).onclick = (event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        this.#filters.go({ view });
      };
    }
    this.#drawView();
  }

  /** Loads the current view again, so that new runs appear. */
  refresh() {
    return this.#isOverview() ? this.#overview.load() : this.#list.load();
  }

  #isOverview() {
    return this.#filters.parameters.view === "overview";
  }

  async #onAddressChange() {
    this.#list.startAfresh();
    this.#drawView();
    await showingErrors(() => this.refresh());
  }

  #drawView() {
    const isOverview = this.#isOverview();
    document.title = isOverview ? "Overview · agentic" : "Runs · agentic";
    document.body.classList.toggle("shows-overview", isOverview);
    byId("overview").hidden = !isOverview;
    for (const [id, view] of Object.entries(VIEWS)) {
      const link = find(`#${id}`, HTMLAnchorElement);
      link.href = this.#filters.addressWith({ view });
      link.ariaCurrent = Boolean(view) === isOverview ? "page" : null;
    }
  }
}
