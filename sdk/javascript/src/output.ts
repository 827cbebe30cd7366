// Results with several parts, or with images and sound.

type Content =
  | { tag: "text" | "other"; val: string }
  | { tag: "image" | "audio"; val: { mimeType: string; data: Uint8Array } };

/** What the content blocks of one of MCP's error results say. */
export function errorText(content: unknown[]): string {
  const texts = content.map((block) => (block as { text?: unknown } | null)?.text);
  return texts.filter((text) => typeof text === "string").join("\n") || "the tool failed, and gave no reason";
}

/** A result that is built block by block. */
export class Output {
  readonly #content: Content[] = [];
  #structured: string | undefined;

  /** Adds text. */
  text(text: string): this {
    return this.#with({ tag: "text", val: text });
  }

  /** Adds an image, such as `image/png`. */
  image(mimeType: string, data: Uint8Array): this {
    return this.#with({ tag: "image", val: { mimeType, data } });
  }

  /** Adds sound, such as `audio/wav`. */
  audio(mimeType: string, data: Uint8Array): this {
    return this.#with({ tag: "audio", val: { mimeType, data } });
  }

  /** Adds another of MCP's content blocks, such as a resource link. */
  block(block: { type: string; [key: string]: unknown }): this {
    return this.#with({ tag: "other", val: JSON.stringify(block) });
  }

  /** Sets the structured output, which should be an object. */
  structured(value: object): this {
    this.#structured = JSON.stringify(value);
    return this;
  }

  /** The `output` record of the WIT interface. */
  toWit(): { structured: string | undefined; content: Content[] } {
    return { structured: this.#structured, content: this.#content };
  }

  #with(block: Content): this {
    this.#content.push(block);
    return this;
  }
}
