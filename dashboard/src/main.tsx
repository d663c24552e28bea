// Starts the dashboard.

import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/parts.css";
import "./styles/drawings.css";
import "./styles/phone.css";
import { App } from "./frame/App";

render(<App />, document.getElementById("root") ?? document.body);
