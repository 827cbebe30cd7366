// `String.prototype.normalize`.

import unorm from "library:unorm";
import { replaceMethod } from "../src/locale.ts";

replaceMethod(String.prototype, "normalize", function (this: string, form: string = "NFC") {
  const convert = /^NFK?[CD]$/.test(form) && unorm[form.toLowerCase()];
  if (!convert) throw new RangeError("The normalization form should be one of NFC, NFD, NFKC, NFKD.");
  const text = String(this);
  // ASCII is the same in every form, and the library is slow.
  return /[\u0080-\uffff]/.test(text) ? convert(text) : text;
});
