// Parses statements with an Oracle grammar that is none of ours: grammar.mts WRONG.sql LOG.jsonl FILE.sql...
//
// Every statement of WRONG.sql must be refused, and all others accepted. A .sql file has a line with a slash after
// each. The log has a JSON string on each line, and is read once our input closes: the parser takes a minute to warm
// up, which it can do while the tests write the log.
import { once } from "node:events";
import { readFileSync } from "node:fs";

import { getParserFromInput } from "@griffithswaite/ts-plsql-parser";

/** What Oracle 19c has and the grammar lacks. Each is replaced, so that the rest of its statement is still checked. */
const BEYOND_THE_GRAMMAR: [RegExp, string][] = [
  [/MODIFY (\("[^"]+") (GENERATED .* AS IDENTITY)/, "ADD $1 NUMBER $2"],
  [/^ALTER (SEQUENCE \S+) RESTART/, "CREATE $1"],
  [/JSON_SERIALIZE(\(\S+) RETURNING CLOB\)/g, "TO_CLOB$1)"],
  [/(DDL_LOCK_TIMEOUT = )(\d+)/, "$1'$2'"],
  [/^ALTER SYSTEM CANCEL SQL ('.*')$/, "SELECT $1 FROM dual"],
];
/** Tests mark the faulty predicates that they send on purpose. */
const MARKED_WRONG = "/* wrong */";

/** ANTLR's two ways to predict. The quick one may refuse what the full one accepts, but never the reverse. */
const QUICK = 0;
const FULL = 1;

/** What we use of ANTLR's runtime, whose own declarations do not resolve in a module. */
interface Stage {
  removeErrorListeners(): void;
  addErrorListener(listener: object): void;
}
interface Parser extends Stage {
  getTokenStream(): { tokenSource: Stage };
  sql_script(): void;
  _interp: { predictionMode: number };
}

function statements(path: string): string[] {
  const text = readFileSync(path, "utf8");
  const found = path.endsWith(".jsonl")
    ? text.split("\n").filter(Boolean).map((line): string => JSON.parse(line))
    : text.split("\n/\n");
  return found.filter((sql) => sql.trim() !== "");
}

/** The parser is slow, so a long list keeps only its start. */
function shortened(sql: string): string {
  return sql
    .replace(/((?:, CHARTOROWID\(:\d+\)){2})(?:, CHARTOROWID\(:\d+\))+/g, "$1")
    .replace(/((?: UNION ALL SELECT :\d+ AS ids FROM dual){2})(?: UNION ALL SELECT :\d+ AS ids FROM dual)+/g, "$1");
}

/** Equal for statements that differ only in names, strings, numbers and how often an item of a list repeats. */
function shape(sql: string): string {
  return sql
    .replace(/"[^"]*"/g, '""')
    .replace(/'[^']*'/g, "''")
    .replace(/\d+/g, "0")
    .replace(/((?:, | UNION ALL ).{1,60}?)\1+/g, "$1");
}

function faults(sql: string, prediction: number): string[] {
  const found: string[] = [];
  const parser = getParserFromInput(sql.trimEnd().endsWith(";") ? sql : `${sql}\n;`) as unknown as Parser;
  const listener = {
    syntaxError: (_parser: unknown, _symbol: unknown, line: number, column: number, message: string): void => {
      found.push(`${line}:${column} ${message.slice(0, 120)}`);
    },
    reportAmbiguity: (): void => undefined,
    reportAttemptingFullContext: (): void => undefined,
    reportContextSensitivity: (): void => undefined,
  };
  // The lexer would otherwise only print a character that it does not know.
  const lexer = parser.getTokenStream().tokenSource;
  for (const stage of [lexer, parser]) {
    stage.removeErrorListeners();
    stage.addErrorListener(listener);
  }
  parser._interp.predictionMode = prediction;
  parser.sql_script();
  return found;
}

function firstFault(sql: string): string | undefined {
  return faults(sql, QUICK).length === 0 ? undefined : faults(sql, FULL)[0];
}

const [controls = "", log = "", ...files] = process.argv.slice(2);
const wrong = statements(controls);
const complaints = wrong.filter((sql) => !firstFault(sql)).map((sql) => `accepted, although it is wrong:\n${sql}`);
const seen = new Set<string>();
let adapted = 0;

function check(path: string): void {
  for (const sql of statements(path).map(shortened)) {
    if (sql.includes(MARKED_WRONG) || seen.has(shape(sql))) {
      continue;
    }
    seen.add(shape(sql));
    const known = BEYOND_THE_GRAMMAR.reduce((text, [pattern, other]) => text.replace(pattern, other), sql);
    const fault = firstFault(known);
    adapted += Number(known !== sql);
    if (fault) {
      complaints.push(`refused at ${fault}:\n${sql}`);
    }
  }
}

files.forEach(check);
await once(process.stdin.resume(), "end");
check(log);
for (const complaint of complaints) {
  console.error(`${complaint}\n`);
}
console.log(
  `${seen.size} statements parsed, ${adapted} of them with a part replaced, and ` +
    `${wrong.length} wrong ones as controls: ${complaints.length} complaints`,
);
process.exitCode = complaints.length === 0 && seen.size > 0 && wrong.length > 0 ? 0 : 1;
