// Sorts the summary and draws a file when it is opened. Names and source reach the page only as text nodes.
const $ = (selector) => document.querySelector(selector);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const never = 'incomplete' in document.body.dataset ? 'not seen' : 'never';
const binaries = [...document.querySelectorAll('#binaries b')].map((name) => name.textContent);
const withCommas = (count) => count.replace(/\B(?=(\d{3})+$)/g, ',');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const brief = (count) => (count.length > 6 ? compact.format(BigInt(count)) : withCommas(count));
const linkTo = (name, line) => `#${encodeURIComponent(name).replaceAll('%2F', '/')}${line ? `:${line}` : ''}`;

// The summary

const rows = [...$('#files tbody').rows];
const nameOf = (row) => row.cells[0].textContent;
const rowsByName = new Map(rows.map((row) => [nameOf(row), row]));
const headings = [...$('#files thead tr').cells];

function sortBy(heading) {
  const column = heading.cellIndex;
  const worstFirst = heading === headings.at(-1) ? 'descending' : 'ascending';
  const order = { ascending: 'descending', descending: 'ascending' }[heading.ariaSort] ?? worstFirst;
  for (const other of headings) other.ariaSort = other === heading ? order : null;
  const value = (row) => Number(column === 0 ? row.dataset.index : row.cells[column].dataset.value);
  const sign = order === 'ascending' ? 1 : -1;
  $('#files tbody').replaceChildren(...[...rows].sort((a, b) => sign * (value(a) - value(b))));
}

function filterRows() {
  const words = $('#filter').value.toLowerCase().split(/\s+/);
  for (const row of rows) row.hidden = !words.every((word) => nameOf(row).toLowerCase().includes(word));
  $('#no-match').hidden = rows.some((row) => !row.hidden);
}

// One file

let openFile = null;

const keywords = new Set(`alignas alignof asm auto bool break case catch char class const constexpr continue default delete
  do double else enum explicit extern false float for goto if inline int long namespace new noexcept nullptr operator
  private protected public return short signed sizeof static struct switch template this throw true try typedef typename
  union unsigned using virtual void volatile while`.split(/\s+/));
const tokens = /(\/\/.*|\/\*[^]*?(?:\*\/|$))|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\b\d[\w.']*)|(^\s*#\s*\w+)|\w+/g;

// Colours one line in the manner of C. `state.inComment` carries a block comment over to the next.
function highlight(line, state) {
  const prefix = state.inComment ? '/*' : '';
  const text = prefix + line;
  const parts = [];
  let done = prefix.length;
  state.inComment = false;
  for (const match of text.matchAll(tokens)) {
    const [token, comment, literal, directive] = match;
    const className = comment ? 'comment' : literal ? 'literal' : directive || keywords.has(token) ? 'keyword' : '';
    if (!className) continue;
    state.inComment = token.startsWith('/*') && !token.slice(2).endsWith('*/');
    const start = Math.max(done, match.index);
    parts.push(text.slice(done, start));
    done = match.index + token.length;
    parts.push(element('span', { className }, text.slice(start, done)));
  }
  return [...parts, text.slice(done)];
}

function readFile(row) {
  const data = JSON.parse($(`#data-${row.dataset.index}`).textContent);
  const lines = new Map(data.lines.map(([number, count, packed, code]) => {
    const branches = packed.map(([binary, address, taken, notTaken, takenLine, notTakenLine, lost]) => (
      { binary, address, taken, notTaken, takenLine, notTakenLine, lost }));
    const partial = branches.some((branch) => branch.taken === '0' || branch.notTaken === '0');
    return [number, { count, branches, code, status: count === '0' ? 'missed' : partial ? 'partial' : 'ran' }];
  }));
  return { ...data, name: nameOf(row), lines, excluded: new Set(data.excluded) };
}

function branchMarker(tag, branch) {
  const outcomes = [['↗', 'taken', branch.taken, branch.takenLine], ['↓', 'fell through', branch.notTaken, branch.notTakenLine]];
  const words = outcomes.map(([, verb, count, line]) => (
    `${verb}${line ? ` to line ${line}` : ''}: ${count === '0' ? never : withCommas(count)}`));
  const title = `Branch at 0x${branch.address}; ${words.join('; ')}`;
  return element(tag, { className: branch.lost ? 'branch lost' : 'branch', title, ariaLabel: title },
    ...outcomes.map(([arrow, , count]) => element('span', { className: count === '0' ? 'never' : '' }, `${arrow} ${brief(count)}`)));
}

function instructionRow(file, address, [, count, text, callee], branch) {
  const code = element('code', {}, text, callee === undefined ? '' : element('span', { className: 'comment' }, `  ${file.symbols[callee]}`));
  const links = !branch ? [] : [['↗', branch.takenLine], ['↓', branch.notTakenLine]]
    .filter(([, line]) => line)
    .map(([arrow, line]) => element('a', { href: linkTo(file.name, line) }, `${arrow} line ${line}`));
  return element('div', { className: `instruction ${count === '0' ? 'missed' : 'ran'}` },
    element('span', {}, address),
    element('span', { className: 'count' }, withCommas(count)),
    element('div', { className: 'text' }, code, branch ? branchMarker('span', branch) : '', ...links));
}

function instructionPanel(file, line) {
  const panel = element('div', { className: 'instructions' });
  let lastTitle;
  for (const [binary, symbol, start, ...instructions] of line.code) {
    const title = [binaries.length > 1 ? binaries[binary] : '', file.symbols[symbol]].filter(Boolean).join(': ');
    if (title !== lastTitle) panel.append(element('h3', {}, title));
    let address = BigInt(`0x${start}`);
    for (const instruction of instructions) {
      const hex = address.toString(16);
      const row = instructionRow(file, hex, instruction, line.branches.find((one) => one.binary === binary && one.address === hex));
      row.classList.toggle('apart', title === lastTitle && instruction === instructions[0]);
      panel.append(row);
      address += BigInt(instruction[0]);
    }
    lastTitle = title;
  }
  if (line.code.length === 0) panel.append(element('h3', {}, 'The compiler left this line no instructions of its own.'));
  return panel;
}

function toggleInstructions(file, row) {
  const open = row.nextElementSibling?.matches('.instructions');
  if (open) row.nextElementSibling.remove();
  else row.after(instructionPanel(file, file.lines.get(Number(row.dataset.line))));
  row.querySelector('.count').ariaExpanded = !open;
}

const marks = { ran: ['✓', 'ran'], partial: ['◐', 'an outcome is missing'], missed: ['✕', never === 'never' ? 'never ran' : never], excluded: ['–', 'excluded by a marker'] };

function sourceRow(file, number, state) {
  const line = file.lines.get(number);
  const status = line?.status ?? (file.excluded.has(number) ? 'excluded' : '');
  const [glyph, title] = marks[status] ?? ['', ''];
  const text = file.text[number - 1] ?? '';
  const row = element('div', { className: `line ${status}`, id: `line-${number}` },
    element('a', { href: linkTo(file.name, number), tabIndex: -1 }, file.bare ? '' : String(number)),
    line ? element('button', { className: 'count', title: 'Show the instructions', ariaExpanded: false }, withCommas(line.count)) : element('span'),
    element('span', { className: 'mark', title }, glyph),
    element('div', { className: 'text' },
      element('code', {}, ...(file.bare ? [text] : highlight(text, state))),
      ...(line?.branches ?? []).map((branch) => branchMarker('button', branch))));
  row.dataset.line = number;
  return row;
}

// Adds one chunk a step. The browser lays a chunk out only when it comes into view.
function* sourceChunks(file) {
  const chunkSize = 100;
  const numbers = [...file.lines.keys()];
  const shown = file.text.map((_, index) => index + 1).concat(numbers.filter((number) => number > file.text.length));
  const state = {};
  for (let first = 0; first < shown.length; first += chunkSize) {
    const lines = shown.slice(first, first + chunkSize).map((number) => sourceRow(file, number, state));
    $('#source').append(element('div', { className: 'chunk', style: `--lines:${lines.length}` }, ...lines));
    yield;
  }
}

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
  const widest = [...file.lines.values()].reduce((most, line) => Math.max(most, withCommas(line.count).length), 3);
  $('#source').style.setProperty('--count-width', `${widest + 2}ch`);
  $('#source').replaceChildren(note && element('p', {}, note));
  file.chunks = sourceChunks(file);
  drawRest(file);
}

function drawFunctions(file) {
  const idle = file.functions.filter(([, , calls]) => calls === '0').length;
  $('#functions').hidden = file.functions.length === 0;
  $('#functions summary').textContent = idle ? `Functions (${idle} ${marks.missed[1]})` : 'Functions';
  $('#functions table').replaceChildren(...file.functions.map(([name, line, calls]) => {
    const status = calls === '0' ? 'missed' : 'ran';
    return element('tr', { className: status },
      element('td', { className: 'mark', title: marks[status][1] }, marks[status][0]),
      element('td', {}, `${withCommas(calls)} ${calls === '1' ? 'call' : 'calls'}`),
      element('td', {}, element('a', { href: linkTo(file.name, line) }, name)));
  }));
}

function drawCards(row) {
  $('#file .cards').replaceChildren(...[...row.querySelectorAll('[data-title]')].map((cell) => {
    const [fraction, percent, bar] = [...cell.children].map((child) => child.cloneNode(true));
    fraction.textContent = fraction.textContent.replace('/', 'of');
    return element('div', { className: 'card' }, element('h2', {}, cell.dataset.title), percent, fraction, bar);
  }));
}

// Navigation. The address is "#FILE" or "#FILE:LINE".

let currentLine = 0;
let summaryScroll = 0;

// The first line of each run of lines that did not run, and each line with an outcome missing.
function misses(file) {
  const lines = [...file.lines];
  return lines.filter(([, { status }], index) => (
    status === 'partial' || (status === 'missed' && lines[index - 1]?.[1].status !== 'missed'))).map(([number]) => number);
}

function goToMiss(step) {
  const all = step > 0 ? misses(openFile) : misses(openFile).reverse();
  const next = all.find((number) => step * (number - currentLine) > 0) ?? all[0];
  if (next) location.replace(linkTo(openFile.name, next));
}

function showAddress() {
  const [encodedName, line] = location.hash.slice(1).split(':');
  const row = rowsByName.get(decodeURIComponent(encodedName));
  if (row && !openFile) summaryScroll = scrollY;
  $('#summary').hidden = Boolean(row);
  $('#file').hidden = $('#file-tools').hidden = !row;
  $('#file-name').textContent = row ? nameOf(row) : '';
  if (!row) {
    openFile = null;
    scrollTo(0, summaryScroll);
    return;
  }
  if (openFile?.name !== nameOf(row)) {
    openFile = readFile(row);
    drawCards(row);
    drawFunctions(openFile);
    drawSource(openFile);
    $('#next-miss').disabled = $('#previous-miss').disabled = misses(openFile).length === 0;
    scrollTo(0, 0);
  }
  currentLine = Number(line) || 0;
  $('.current')?.classList.remove('current');
  while (currentLine && !$(`#line-${currentLine}`) && !openFile.chunks.next().done);
  const target = $(`#line-${currentLine}`);
  target?.classList.add('current');
  target?.scrollIntoView({ block: 'center' });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === $('#filter')) return;
  if (openFile && (event.key === 'n' || event.key === 'p')) goToMiss(event.key === 'n' ? 1 : -1);
  if (openFile && event.key === 'Escape') location.hash = '';
  if (!openFile && event.key === '/') {
    event.preventDefault();
    $('#filter').focus();
  }
}

for (const row of rows) row.querySelector('a').href = linkTo(nameOf(row));
for (const heading of headings) heading.firstElementChild.onclick = () => sortBy(heading);
headings[0].ariaSort = 'ascending';
$('#filter').oninput = filterRows;
$('#next-miss').onclick = () => goToMiss(1);
$('#previous-miss').onclick = () => goToMiss(-1);
$('#source').onclick = (event) => {
  const row = event.target.closest('button')?.closest('.line');
  if (row) toggleInstructions(openFile, row);
};
history.scrollRestoration = 'manual';
addEventListener('keydown', onKey);
addEventListener('hashchange', showAddress);
showAddress();
