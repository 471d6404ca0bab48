// One file: its totals, its functions and its source.

function readDecision([kind, isCleanup, copies, outcomes]) {
  return {
    kind,
    isCleanup: Boolean(isCleanup),
    copies: copies.map(([binary, address]) => ({ binary, address })),
    outcomes: outcomes.map(([count, cause, nextLine, lost]) => ({ count, cause, nextLine, lost })),
  };
}

function lineState(line) {
  if (line.isCleanup) return 'cleanup';
  if (stateOf(line) !== 'ran') return stateOf(line);
  const states = line.decisions.filter((decision) => !decision.isCleanup).flatMap((decision) => decision.outcomes.map(stateOf));
  return states.includes('missed') ? 'partial' : states.includes('unmeasured') ? 'unmeasured' : 'ran';
}

// `lines` has only those that count in the present scope.
function readFile(name) {
  const data = readData(rowsByName.all.get(name).dataset.index);
  const changed = new Set(data.changed);
  const counts = (number) => scope() === 'all' || changed.has(number);
  const lines = data.lines.filter(([number]) => counts(number)).sort(([a], [b]) => a - b)
    .map(([number, count, cause, isCleanup, decisions, code, tests]) => {
      const line = { count, cause, isCleanup, decisions: decisions.map(readDecision), code, tests: data.testSets[tests] };
      return [number, { ...line, state: lineState(line) }];
    });
  return {
    ...data,
    name,
    scope: scope(),
    changed,
    lines: new Map(lines),
    lastLine: data.lines.reduce((last, [number]) => Math.max(last, number), data.text.length),
    functions: data.functions.filter(([, line]) => counts(line)),
    excluded: new Set(data.excluded.filter(counts)),
  };
}

// In order. Where the source is missing, only the lines with code are shown.
function shownLines(file) {
  const context = 3;
  const inText = file.text.map((_, index) => index + 1);
  const isNearChange = (number) => Array.from({ length: 2 * context + 1 }).some((_, step) => file.changed.has(number - context + step));
  const beyondText = [...file.lines.keys()].filter((number) => number > file.text.length);
  return (file.scope === 'all' ? inText : inText.filter(isNearChange)).concat(beyondText);
}

function lineNotes(line) {
  const notes = causesOf(line).map(([phrase]) => element('span', { className: 'cause' }, phrase));
  notes.push(...line.decisions.map((decision) => decisionMarker('button', decision)));
  if (line.tests?.length) notes.push(element('button', { className: 'test-count', tabIndex: -1 }, counted(line.tests.length, 'test')));
  return notes;
}

function sourceRow(file, number, colouring) {
  const line = file.lines.get(number);
  const state = line?.state ?? (file.excluded.has(number) ? 'excluded' : '');
  const text = file.text[number - 1] ?? '';
  const count = line && (stateOf(line) === 'unmeasured' ? '?' : withCommas(line.count));
  const row = element('div', { className: `line ${state}`, id: `line-${number}`, tabIndex: -1 },
    element('a', { href: addressOf(file.name, number), tabIndex: -1 }, file.bare ? '' : String(number)),
    line ? element('button', { className: 'count', title: 'Show the details', ariaExpanded: false }, count) : element('span'),
    markFor('span', state),
    element('div', { className: 'text' },
      element('code', {}, ...(file.bare ? [text] : highlight(text, colouring))), ...(line ? lineNotes(line) : [])));
  row.classList.toggle('changed', file.changed.has(number));
  row.dataset.line = number;
  return row;
}

// Adds one chunk a step. The browser lays a chunk out only when it comes into view.
function* sourceChunks(file) {
  const chunkSize = 100;
  const colouring = {};
  let previous = 0;
  const rowAfterPrevious = (number) => {
    // A comment can start in the lines that are passed over.
    for (const text of file.text.slice(previous, number - 1)) highlight(text, colouring);
    const row = sourceRow(file, number, colouring);
    row.classList.toggle('after-break', previous !== 0 && number > previous + 1 && file.text.length > 0);
    previous = number;
    return row;
  };
  for (let first = 0; first < file.shown.length; first += chunkSize) {
    const lines = file.shown.slice(first, first + chunkSize).map(rowAfterPrevious);
    $('#source').append(element('div', { className: 'chunk', style: `--lines:${lines.length}` }, ...lines));
    yield;
  }
}

let openFile = null;

// The top of a long file shows at once, and the rest follows between frames.
function drawRest(file) {
  const until = performance.now() + 30;
  while (file === openFile && !file.chunks.next().done) {
    if (performance.now() > until) {
      setTimeout(drawRest, 0, file);
      return;
    }
  }
}

function drawSource(file) {
  const note = file.bare ? 'This binary has no debug information, so each row is a function and its calls.'
    : file.text.length === 0 ? 'The source was not found. Say where it is with --source-map OLD=NEW.' : '';
  const widest = [...file.lines.values()].reduce((most, line) => Math.max(most, withCommas(line.count).length), 2);
  $('#source').style.setProperty('--count-width', `${widest + 2}ch`);
  $('#source').style.setProperty('--number-width', `${String(file.lastLine).length + 3}ch`);
  $('#source').replaceChildren(note && element('p', {}, note));
  file.shown = shownLines(file);
  file.chunks = sourceChunks(file);
  drawRest(file);
}

function drawFunctions(file) {
  const states = file.functions.map(([, , count, cause]) => stateOf({ count, cause }));
  const tallies = ['missed', 'unmeasured'].map((state) => [states.filter((one) => one === state).length, marks[state][1]])
    .filter(([count]) => count).map((words) => words.join(' '));
  $('#functions').hidden = file.functions.length === 0;
  $('#functions summary').textContent = tallies.length ? `Functions (${tallies.join(', ')})` : 'Functions';
  $('#functions table').replaceChildren(...file.functions.map(([name, line, count, cause], index) => (
    element('tr', { className: states[index] },
      markFor('td', states[index]),
      element('td', {}, states[index] === 'unmeasured' ? '' : counted(count, 'call')),
      element('td', {}, linkTo(file.name, line, name), ' ',
        states[index] === 'unmeasured' ? element('span', { className: 'cause' }, report.causes[cause][0]) : '')))));
}

function drawCards(row) {
  $('#file .cards').replaceChildren(...[...row.querySelectorAll('[data-title]')].map((cell) => {
    const [fraction, percent, bar] = [...cell.children].map((child) => child.cloneNode(true));
    fraction.textContent = fraction.textContent.replace('/', 'of');
    return element('div', { className: 'card' }, element('h2', {}, cell.dataset.title), percent, fraction, bar);
  }));
}

function drawFile(name) {
  openFile = readFile(name);
  drawCards(rowsByName[scope()].get(name));
  drawFunctions(openFile);
  drawSource(openFile);
}

// Draws as far as the line. Null if the file does not show it.
function rowOfLine(file, number) {
  if (!file.shown.includes(number)) return null;
  while (!$(`#line-${number}`) && !file.chunks.next().done);
  return $(`#line-${number}`);
}

$('#source').onclick = (event) => {
  const row = event.target.closest('button')?.closest('.line');
  if (row) toggleDetails(openFile, row);
};
