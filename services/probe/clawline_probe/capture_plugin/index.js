// Installed by `clawline probe capture`, and removed by `clawline probe capture --off`.
import fs from "node:fs";
import path from "node:path";

const KEPT = 200;

function save(folder, event) {
  const at = Date.now();
  const tools = (event.tools ?? []).map(({ name, description, parameters }) => ({
    name,
    description,
    parameters,
  }));
  const capture = { format: 1, at, systemPrompt: event.systemPrompt, tools };
  const session = String(event.sessionId).replace(/[^A-Za-z0-9-]/g, "_");
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.writeFileSync(path.join(folder, `${at}-${session}.json`), JSON.stringify(capture), {
    mode: 0o600,
  });
  for (const name of fs.readdirSync(folder).sort().slice(0, -KEPT)) {
    fs.rmSync(path.join(folder, name), { force: true });
  }
}

export default {
  id: "clawline-capture",
  name: "Clawline capture",
  register(api) {
    api.on("llm_input", (event) => {
      save(path.join(api.runtime.state.resolveStateDir(), "logs", "clawline-capture"), event);
    });
  },
};
