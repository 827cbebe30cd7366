import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig([
  globalIgnores(["**/target/", ".local/", "runtime/assets/sdk/"]),
  js.configs.recommended,
  { ignores: ["runtime/assets/console/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["runtime/assets/console/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.ts"], extends: [typescript.configs.strict] },
  // Ambient declarations reach a project that imports the SDK only by reference.
  { files: ["sdk/javascript/src/index.ts"], rules: { "@typescript-eslint/triple-slash-reference": "off" } },
]);
