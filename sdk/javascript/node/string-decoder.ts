// `node:string_decoder`.

export { StringDecoder } from "library:string_decoder";
