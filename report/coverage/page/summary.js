// The summary: its table of files, its tests, and the search.
const rows = [...$('#files tbody').rows];
const nameOf = (row) => row.cells[0].textContent;
const headings = [...$('#files thead tr').cells];
const rowsIn = (name) => new Map(rows.filter((row) => row.dataset.in === name).map((row) => [nameOf(row), row]));
const rowsByName = { all: rowsIn('all'), change: rowsIn('change') };
const fileNames = [...rowsByName.all.keys()];
const mostResults = 200;

function sortBy(heading) {
  const column = heading.cellIndex;
  const worstFirst = heading === headings.at(-1) ? 'descending' : 'ascending';
  const order = { ascending: 'descending', descending: 'ascending' }[heading.ariaSort] ?? worstFirst;
  for (const other of headings) other.ariaSort = other === heading ? order : null;
  const value = (row) => Number(column === 0 ? row.dataset.index : row.cells[column].dataset.value);
  const sign = order === 'ascending' ? 1 : -1;
  $('#files tbody').replaceChildren(...[...rows].sort((a, b) => sign * (value(a) - value(b))));
}

function showResults(section, results, rowFor) {
  const hidden = results.length - mostResults;
  section.hidden = results.length === 0;
  section.querySelector('table').replaceChildren(...results.slice(0, mostResults).map(rowFor));
  section.querySelector('.more').textContent = hidden > 0 ? `And ${withCommas(hidden)} more. Search to narrow the list.` : '';
}

function functionResult([name, file, line, count, cause]) {
  const state = stateOf({ count, cause });
  return element('tr', { className: state },
    element('th', { scope: 'row' }, markFor('b', state), ' ', linkTo(fileNames[file], line, name)),
    element('td', {}, `${fileNames[file]}:${line}`));
}

function testResult([name, lines, uniqueLines, runs]) {
  const mostLinks = 12;
  const links = runs.slice(0, mostLinks).map(([file, first, last], index) => {
    const fileName = runs[index - 1]?.[0] === file ? '' : `${fileNames[file]}:`;
    return linkTo(fileNames[file], first, `${fileName}${first}${last === first ? '' : `–${last}`}`);
  });
  return element('tr', {},
    element('th', { scope: 'row' }, name),
    element('td', { className: 'number' }, counted(lines, 'line')),
    element('td', { className: 'number' }, `${withCommas(uniqueLines)} alone`),
    element('td', {}, ...links.flatMap((link, index) => (index ? [', ', link] : [link])), runs.length > mostLinks ? ', …' : ''));
}

let allFunctions;

// Functions are looked for in every file, even while only the change is shown.
function search() {
  const words = $('#filter').value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (name) => words.every((word) => name.toLowerCase().includes(word));
  for (const row of rows) row.hidden = !matches(nameOf(row));
  $('#files').hidden = !rows.some((row) => !row.hidden && row.dataset.in === scope());

  const functions = words.length ? (allFunctions ??= readData('functions')).filter(([name]) => matches(name)) : [];
  showResults($('#found-functions'), functions.sort(([a], [b]) => a.length - b.length), functionResult);

  const tests = report.tests[scope()].filter(([name]) => matches(name));
  $('#tests h2').textContent = `${scope() === 'change' ? 'Tests that reach the change' : 'Tests'}, and the lines that each alone covers`;
  showResults($('#tests'), tests.sort(([, , a], [, , b]) => b - a), testResult);
  $('#no-match').hidden = !words.length || !$('#files').hidden || functions.length + tests.length > 0;
}

function openFirstResult() {
  const links = document.querySelectorAll(`#files tr[data-in="${scope()}"]:not([hidden]) a, #found-functions a, #tests a`);
  links[0]?.click();
}

for (const row of rows) row.querySelector('a').href = addressOf(nameOf(row));
for (const link of document.querySelectorAll('#lost a')) link.href = addressOf(fileNames[link.dataset.file], link.dataset.line);
for (const heading of headings) heading.firstElementChild.onclick = () => sortBy(heading);
headings[0].ariaSort = 'ascending';
$('#filter').oninput = search;
$('#filter').addEventListener('keydown', (event) => event.key === 'Enter' && openFirstResult());
