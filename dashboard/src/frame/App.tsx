// The frame round every page, and the choice of the page.

import type { ComponentType } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { token } from "../api/client";
import { outage, signOut, stats } from "../api/pulse";
import type { Stats } from "../api/types";
import { GraphPage } from "../pages/GraphPage";
import { LimitsPage } from "../pages/LimitsPage";
import { OwnersPage } from "../pages/OwnersPage";
import { SchedulePage, SchedulesPage } from "../pages/SchedulesPage";
import { StagePage } from "../pages/StagePage";
import { SystemPage } from "../pages/SystemPage";
import { JobPage } from "../pages/job/JobPage";
import { JobsPage } from "../pages/jobs/JobsPage";
import { OverviewPage } from "../pages/overview/OverviewPage";
import { Empty, Heading } from "../parts/basics";
import { Questions } from "../parts/dialogs";
import { Toasts } from "../parts/toasts";
import { go, link, restoreScroll, route } from "../route";
import { Banners } from "./Banners";
import { Composer } from "./Composer";
import { SignIn } from "./SignIn";

type Page = ComponentType<{ stats: Stats; name: string }>;

/** `one` is the page of a single thing in the section. */
const SECTIONS = new Map<string, { label?: string; all: Page; one?: Page }>([
  ["", { label: "Overview", all: OverviewPage }],
  ["jobs", { label: "Jobs", all: JobsPage, one: JobPage }],
  ["graph", { label: "Graph", all: GraphPage }],
  ["stages", { all: OverviewPage, one: StagePage }],
  ["owners", { label: "Owners", all: OwnersPage }],
  ["limits", { label: "Limits", all: LimitsPage }],
  ["schedules", { label: "Schedules", all: SchedulesPage, one: SchedulePage }],
  ["system", { label: "System", all: SystemPage }],
]);

const NoPage = () => <Heading title="No such page" />;

export const App = () => (token.value === null ? <SignIn /> : <Frame />);

function Frame() {
  const { section, name, hash } = route.value;
  const [isComposing, setComposing] = useState(false);
  const main = useRef<HTMLElement>(null);
  const focusPage = () => main.current?.focus({ preventScroll: true });
  useLayoutEffect(focusPage, [section, name]);
  useLayoutEffect(restoreScroll, [hash]);

  const Shown = SECTIONS.get(section)?.[name ? "one" : "all"] ?? NoPage;
  return (
    <>
      <header>
        <a class="brand" href="#/">
          <img src="assets/icon.svg" alt="" />
          Drainline
        </a>
        <nav aria-label="Pages">
          {[...SECTIONS].map(
            ([path, { label }]) =>
              label && (
                <a key={path} href={link(path)} aria-current={path === section ? "page" : undefined}>
                  {label}
                </a>
              ),
          )}
        </nav>
        <GoToJob />
        <div class="buttons">
          <button type="button" class="primary" onClick={() => setComposing(true)}>
            Submit job
          </button>
          <button type="button" onClick={() => signOut()}>
            Sign out
          </button>
        </div>
      </header>
      <Banners />
      <main ref={main} tabIndex={-1} class={outage.value ? "old" : undefined}>
        {stats.value ? (
          <Shown key={`${section}/${name}`} stats={stats.value} name={name} />
        ) : (
          <>
            <Heading title="Drainline" />
            <Empty>Waiting for the host…</Empty>
          </>
        )}
      </main>
      <Toasts />
      <Questions />
      {isComposing && stats.value && <Composer stats={stats.value} close={() => setComposing(false)} />}
    </>
  );
}

function GoToJob() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.target as HTMLFormElement;
    go(link("jobs", (new FormData(form).get("id") as string).trim()));
    form.reset();
  };
  return (
    <form role="search" aria-label="Find a job by its id" onSubmit={submit}>
      <input name="id" type="search" aria-label="Go to job" placeholder="Go to job id" autocomplete="off" required />
    </form>
  );
}
