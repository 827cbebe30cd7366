import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const IN_BROWSER = ["runtime/assets/console/*.js", "sdk/page/*.js", "guest-examples/ticket-page/public/*.js"];

export default defineConfig([
  globalIgnores(["**/target/", "**/.venv/", ".local/", "runtime/assets/sdk/"]),
  js.configs.recommended,
  { ignores: IN_BROWSER, languageOptions: { globals: globals.nodeBuiltin } },
  { files: IN_BROWSER, languageOptions: { globals: globals.browser } },
  { files: ["**/*.ts"], extends: [typescript.configs.strict] },
  // Ambient declarations reach a project that imports the SDK only by reference.
  { files: ["sdk/javascript/src/index.ts"], rules: { "@typescript-eslint/triple-slash-reference": "off" } },
]);
