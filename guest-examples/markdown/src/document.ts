// A parsed Markdown document, and what the tools ask of it. Lines count from 1.

import MarkdownIt, { type Token } from "markdown-it";

// Raw HTML stays off, so it is escaped; markdown-it also refuses `javascript:` links.
const parser = new MarkdownIt();
const FRONT_MATTER = /^---\n(?:.*\n)*?---(?:\n|$)/;

export interface Heading {
  level: number;
  title: string;
  anchor: string;
  line: number;
  /** The last line of the section, with its subsections. */
  endLine: number;
}

export interface Link {
  text: string;
  url: string;
  image: boolean;
  line: number;
}

export interface Table {
  line: number;
  columns: string[];
  rows: string[][];
}

export class Document {
  readonly #text: string;
  readonly #tokens: Token[];

  constructor(markdown: string) {
    this.#text = markdown.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
    // Front matter would read as a heading. Blank lines in its place keep the numbering.
    const body = this.#text.replace(FRONT_MATTER, (matter) => matter.replace(/[^\n]/g, ""));
    this.#tokens = parser.parse(body, {});
  }

  headings(): Heading[] {
    const endLine = this.#text.trimEnd().split("\n").length;
    const headings: Heading[] = [];
    const unfinished: Heading[] = [];
    const anchors = new Anchors();
    this.#tokens.forEach((token, index) => {
      if (token.type !== "heading_open") return;
      const title = plain(this.#tokens[index + 1]?.children ?? []);
      const heading = { level: Number(token.tag[1]), title, anchor: anchors.next(title), line: lineOf(token), endLine };
      for (let last; (last = unfinished.at(-1)) && last.level >= heading.level; unfinished.pop()) {
        last.endLine = heading.line - 1;
      }
      unfinished.push(heading);
      headings.push(heading);
    });
    return headings;
  }

  section({ line, endLine }: Heading): string {
    const lines = this.#text.split("\n").slice(line - 1, endLine);
    return lines.join("\n").trimEnd();
  }

  links(): Link[] {
    const links: Link[] = [];
    let line = 1;
    for (const block of this.#tokens) {
      if (block.map) line = lineOf(block);
      const spans = block.children ?? [];
      let opened = 0;
      spans.forEach((span, index) => {
        if (isBreak(span)) line++;
        if (span.type === "link_open") opened = index;
        if (span.type === "link_close") {
          const url = String(spans[opened]?.attrGet("href"));
          links.push({ text: plain(spans.slice(opened, index)), url, image: false, line });
        }
        if (span.type === "image") {
          links.push({ text: plain([span]), url: String(span.attrGet("src")), image: true, line });
        }
      });
    }
    return links;
  }

  tables(): Table[] {
    const tables: Table[] = [];
    let row: string[] | undefined;
    for (const token of this.#tokens) {
      const table = tables.at(-1);
      if (token.type === "table_open") tables.push({ line: lineOf(token), columns: [], rows: [] });
      else if (token.type === "tr_open") row = [];
      else if (token.type === "inline") row?.push(plain(token.children ?? []));
      else if (token.type === "tr_close" && table && row) {
        if (table.columns.length === 0) table.columns = row;
        else table.rows.push(row);
        row = undefined;
      }
    }
    return tables;
  }

  html(): string {
    const anchors = this.headings().map(({ anchor }) => anchor);
    const openings = this.#tokens.filter(({ type }) => type === "heading_open");
    openings.forEach((token, index) => token.attrSet("id", anchors[index] ?? ""));
    return parser.renderer.render(this.#tokens, parser.options, {});
  }
}

/** Anchors in GitHub's style, where a repeated title gets a number. */
class Anchors {
  readonly #repeats = new Map<string, number>();

  next(title: string): string {
    const base = title.toLowerCase().replace(/[^\p{L}\p{M}\p{N} _-]/gu, "").replaceAll(" ", "-");
    let anchor = base;
    while (this.#repeats.has(anchor)) {
      const count = (this.#repeats.get(base) ?? 0) + 1;
      this.#repeats.set(base, count);
      anchor = `${base}-${count}`;
    }
    this.#repeats.set(anchor, 0);
    return anchor;
  }
}

const lineOf = (token: Token) => (token.map?.[0] ?? 0) + 1;
const isBreak = ({ type }: Token) => type === "softbreak" || type === "hardbreak";

function plain(spans: Token[]): string {
  return spans.map((span) => (span.children ? plain(span.children) : isBreak(span) ? " " : span.content)).join("");
}
