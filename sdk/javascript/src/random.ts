// `Math.random`. The engine seeds its own from the host on first use, which would fail at build
// time, where libraries draw numbers as they load. So those come from a fixed sequence.

const fromHost = Math.random.bind(Math);
let state = 1;
let draw = () => (state = (state * 48271) % 0x7fffffff) / 0x7fffffff;

export function random(): number {
  return draw();
}

export function seedFromHost(): void {
  draw = fromHost;
}
