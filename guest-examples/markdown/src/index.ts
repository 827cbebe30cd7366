// Markdown tools on markdown-it. An agent reads the outline of a long file, then only the section it wants.

import { readFile } from "node:fs/promises";
import { Failure, capability, need, tool } from "toolcell";
import * as z from "zod";
import { Document } from "./document.ts";

const FOLDER = "/notes";

const Source = z.object({
  path: z.string().optional().describe("A file in the granted folder, such as release.md."),
  text: z.string().optional().describe("The Markdown itself, instead of a path."),
});

async function load({ path, text }: z.infer<typeof Source>): Promise<Document> {
  if (text !== undefined && path === undefined) return new Document(text);
  if (path !== undefined && text === undefined) {
    return new Document(await readFile(path.startsWith("/") ? path : `${FOLDER}/${path}`, "utf8"));
  }
  throw new Failure("invalid_input", "give either path or text");
}

const outline = tool(
  "outline",
  {
    kind: "query",
    description: "Lists the headings of a Markdown document, each with its anchor and the lines of its section.",
    inputSchema: Source.extend({ depth: z.int().min(1).max(6).default(6).describe("The deepest level to list.") }),
    outputSchema: z.object({
      headings: z.array(
        z.object({ level: z.int(), title: z.string(), anchor: z.string(), line: z.int(), endLine: z.int() }),
      ),
    }),
  },
  async ({ depth, ...source }) => ({ headings: (await load(source)).headings().filter(({ level }) => level <= depth) }),
);

const section = tool(
  "section",
  {
    kind: "query",
    description: "Returns one section of a Markdown document, with its subsections.",
    inputSchema: Source.extend({ heading: z.string().describe("The heading's anchor or title.") }),
  },
  async ({ heading, ...source }) => {
    const document = await load(source);
    const headings = document.headings();
    const wanted = heading.replace(/^#+\s*/, "").toLowerCase();
    const found =
      headings.find(({ anchor }) => anchor === wanted) ?? headings.find(({ title }) => title.toLowerCase() === wanted);
    if (!found) throw new Failure("not_found", `there is no heading "${heading}"; the outline lists them`);
    return document.section(found);
  },
);

const links = tool(
  "links",
  {
    kind: "query",
    description: "Lists the links and images of a Markdown document, and marks links to headings that it lacks.",
    inputSchema: Source,
    outputSchema: z.object({
      links: z.array(
        z.object({
          text: z.string(),
          url: z.string(),
          image: z.boolean(),
          line: z.int(),
          broken: z.boolean().optional().describe("Only for links within the document."),
        }),
      ),
    }),
  },
  async (source) => {
    const document = await load(source);
    const targets = new Set(["#", ...document.headings().map(({ anchor }) => `#${encodeURI(anchor)}`)]);
    const isBroken = (url: string) => (url.startsWith("#") ? !targets.has(url) : undefined);
    return { links: document.links().map((link) => ({ ...link, broken: isBroken(link.url) })) };
  },
);

const tables = tool(
  "tables",
  {
    kind: "query",
    description: "Extracts the tables of a Markdown document as rows of plain text.",
    inputSchema: Source,
    outputSchema: z.object({
      tables: z.array(z.object({ line: z.int(), columns: z.array(z.string()), rows: z.array(z.array(z.string())) })),
    }),
  },
  async (source) => ({ tables: (await load(source)).tables() }),
);

const toHtml = tool(
  "to_html",
  {
    kind: "query",
    description: "Renders Markdown as HTML, with an id on each heading. Raw HTML in the source is escaped.",
    inputSchema: Source,
  },
  async (source) => (await load(source)).html(),
);

export default capability({
  description: "Outlines, sections, links, tables and HTML of Markdown documents",
  tools: [outline, section, links, tables, toHtml],
  needs: [need.read(FOLDER, "to read the Markdown files that you name")],
});
