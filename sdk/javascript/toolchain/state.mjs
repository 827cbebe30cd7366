// Finds, by reading a server's source, what it keeps in memory from one call to the next: the
// variables and fields that outlive a request, and that code reached from a handler changes.
// Methods are matched by name alone, and libraries are not read, so it can err either way.

/** @typedef {any} Node A node of acorn's tree. */

const REGISTERS = /^(register(Tool|Resource|Prompt)|tool|resource|prompt|addTool|setRequestHandler)$/;
/** The host answers these requests itself, so their handlers never run. */
const NEVER_SENT = /^(Subscribe|Unsubscribe|SetLevel)Request|^(resources\/(un)?subscribe|logging\/setLevel)$/;
const CHANGES = /^(push|pop|shift|unshift|splice|fill|set|add|delete|clear)$/;
/** Methods that return a part of their object, rather than something new. */
const SELECTS = /^(get|find|findLast|at|values|entries)$/;

const isFunction = (/** @type {Node} */ node) => /^(Arrow)?Function(Expression|Declaration)$/.test(node.type);
const isClass = (/** @type {Node} */ node) => /^Class(Expression|Declaration)$/.test(node.type);
const keyOf = (/** @type {Node} */ node) => (node.computed ? undefined : (node.property ?? node.key)?.name);

/** Every node at or below one. Each gets a `parent`. @param {Node} node @returns {Generator<Node>} */
function* walk(node) {
  yield node;
  for (const [key, value] of Object.entries(node)) {
    for (const child of key === "parent" ? [] : [value].flat()) {
      if (typeof child?.type !== "string") continue;
      child.parent = node;
      yield* walk(child);
    }
  }
}

/**
 * The nearest node above that passes a test.
 * @param {Node} node
 * @param {(node: Node) => boolean} test
 * @returns {Node}
 */
function above({ parent }, test) {
  return !parent || test(parent) ? parent : above(parent, test);
}

/** The expression whose value a node changes, if it changes one. @param {Node} node @returns {Node} */
function changed(node) {
  if (node.type === "AssignmentExpression") return node.left;
  if (node.type === "UpdateExpression" || node.operator === "delete") return node.argument;
  if (node.type !== "CallExpression" || node.callee.type !== "MemberExpression") return undefined;
  const method = keyOf(node.callee) ?? "";
  if (node.callee.object.name === "Object" && method === "assign") return node.arguments[0];
  // `this.add(…)` is a method of the server's own, and `await api.delete(…)` is a request.
  const isCollection = node.callee.object.type !== "ThisExpression" && node.parent.type !== "AwaitExpression";
  return CHANGES.test(method) && isCollection ? node.callee.object : undefined;
}

/**
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} source The server's own files, as one module.
 * @returns {string[]} Names such as `count` and `Store.items`.
 */
export function findState({ require }, source) {
  const tree = require("acorn").parse(source, { ecmaVersion: "latest", sourceType: "module", ranges: true });
  const { scopes } = require("eslint-scope").analyze(tree, { ecmaVersion: 2025, sourceType: "module" });
  /** @type {Map<Node, Node>} For each use of a name, its definition. */
  const definitions = new Map();
  for (const { references } of scopes) {
    for (const { identifier, resolved } of references) definitions.set(identifier, resolved?.defs[0]);
  }
  const nodes = [...walk(tree)];
  const handlers = reachedFromHandlers(nodes, definitions);
  const isPerCall = (/** @type {Node} */ node) => Boolean(above(node, (each) => handlers.has(each)));
  const classOf = (/** @type {Node} */ name) => {
    const { node } = definitions.get(name) ?? {};
    return node?.init ?? node;
  };
  const creations = nodes.filter((node) => node.type === "NewExpression");

  /** The long-lived thing that an expression is a part of. @param {Node} node @returns {string | undefined} */
  function holder(node, seen = new Set()) {
    if (!node || seen.has(node)) return undefined;
    seen.add(node);
    if (node.type === "ChainExpression") return holder(node.expression, seen);
    if (node.type === "LogicalExpression") return holder(node.left, seen);
    if (node.type === "CallExpression") {
      return SELECTS.test(keyOf(node.callee) ?? "") ? holder(node.callee.object, seen) : undefined;
    }
    if (node.type === "MemberExpression") {
      return node.object.type === "ThisExpression" ? field(node) : holder(node.object, seen);
    }
    const definition = definitions.get(node);
    if (!definition || definition.type === "ImportBinding") return undefined;
    if (!isPerCall(definition.name)) return node.name;
    // Assigning to a local name changes nothing else, but a change inside it reaches what it stands for.
    if (seen.size === 1 && node.parent.type !== "MemberExpression") return undefined;
    return holder(definition.node.init ?? definition.parent?.parent?.right, seen);
  }

  /** A field lasts unless every instance of its class is made within a call. @param {Node} member */
  function field(member) {
    const owner = above(member, (node) => isClass(node) || node.type === "ObjectExpression");
    if (!owner || isPerCall(owner) || above(member, (node) => node.kind === "constructor")) return undefined;
    const made = creations.filter(({ callee }) => classOf(callee) === owner);
    if (made.length > 0 && made.every(isPerCall)) return undefined;
    const name = owner.parent.id?.name ?? owner.id?.name ?? "this";
    return `${name}.${keyOf(member) ?? "[…]"}`;
  }

  const names = nodes.map((node) => changed(node) && isPerCall(node) && holder(changed(node)));
  return [...new Set(names)].filter((name) => typeof name === "string").sort();
}

/**
 * The functions that handle requests, and all that those may call.
 * @param {Node[]} nodes
 * @param {Map<Node, Node>} definitions
 * @returns {Set<Node>}
 */
function reachedFromHandlers(nodes, definitions) {
  /** @type {Map<string, Node[]>} */
  const methods = new Map();
  for (const node of nodes.filter(({ key, value }) => key && value && !/^constructor$/.test(key.name))) {
    const callable = isFunction(node.value) || definitions.get(node.value)?.type === "FunctionName";
    if (callable) methods.set(keyOf(node), [...(methods.get(keyOf(node)) ?? []), node.value]);
  }
  const reached = new Set();
  // A set's loop also visits what is added on the way.
  const roots = new Set();
  for (const { type, callee, arguments: values } of nodes) {
    if (type !== "CallExpression" || !REGISTERS.test(keyOf(callee) ?? "")) continue;
    const request = values[0]?.name ?? values[0]?.property?.name ?? values[0]?.value;
    if (!NEVER_SENT.test(String(request))) values.forEach((/** @type {Node} */ value) => roots.add(value));
  }
  for (const root of roots) {
    for (const node of walk(root)) {
      if (isFunction(node)) reached.add(node);
      const { type, node: declared } = definitions.get(node) ?? {};
      if (type === "FunctionName") roots.add(declared);
      // A function, or a table of them.
      if (type === "Variable" && /Function|^(Object|Array)Expression$/.test(declared.init?.type))
        roots.add(declared.init);
      if (node.type === "MemberExpression" && !node.computed)
        methods.get(keyOf(node))?.forEach((each) => roots.add(each));
    }
  }
  return reached;
}
