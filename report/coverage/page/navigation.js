// The address is "#FILE" or "#FILE:LINE", or empty for the summary. Focus goes wherever the view does.
let currentLine = 0;
let summaryScroll = 0;

function showNotice(text) {
  $('#notice').textContent = text;
  $('#notice').hidden = !text;
}

function setScope(name) {
  document.body.dataset.scope = name;
  if ($('#only-change')) $('#only-change').checked = name === 'change';
  search();
}

// The first line of each run of lines that did not run, and each other line that is not wholly covered.
function misses(file) {
  const lines = [...file.lines];
  const isMiss = ([, { state }], index) => (
    state === 'missed' ? lines[index - 1]?.[1].state !== 'missed' : state === 'partial' || state === 'unmeasured');
  return lines.filter(isMiss).map(([number]) => number);
}

function goToMiss(step) {
  const all = step > 0 ? misses(openFile) : misses(openFile).reverse();
  const next = all.find((number) => step * (number - currentLine) > 0) ?? all[0];
  if (!next) return;
  location.replace(addressOf(openFile.name, next));
  showLine(String(next));  // at once, since the next key can come before the event, and the address may be the same
}

function showSummary() {
  const left = openFile && rowsByName[scope()].get(openFile.name);
  openFile = null;
  scrollTo(0, summaryScroll);
  if (document.activeElement !== $('#filter')) left?.querySelector('a').focus({ preventScroll: true });
}

function showFile(name) {
  if (openFile?.name === name && openFile.scope === scope()) return;
  drawFile(name);
  $('#next-miss').disabled = $('#previous-miss').disabled = misses(openFile).length === 0;
  scrollTo(0, 0);
  if (document.activeElement !== $('#only-change')) $('h1').focus();
}

function showLine(line) {
  const number = Number(line);
  if (openFile.scope === 'change' && !openFile.changed.has(number) && number >= 1 && number <= openFile.lastLine) {
    setScope('all');
    showFile(openFile.name);
  }
  const row = rowOfLine(openFile, number);
  currentLine = row ? number : 0;
  showNotice(!row && line ? `${openFile.name} has no line ${line} in this report.` : '');
  if (row?.matches('.current') && row.contains(document.activeElement)) return;
  $('.current')?.classList.remove('current');
  row?.classList.add('current');
  row?.focus({ preventScroll: true });
  row?.scrollIntoView({ block: 'center' });
}

function readAddress() {
  const [, name, line = ''] = location.hash.match(/^#?([^:]*)(?::(.*))?$/s);
  try {
    return [decodeURIComponent(name), line];
  } catch {
    return [name, line];
  }
}

function showAddress() {
  const [name, line] = readAddress();
  const isFile = rowsByName.all.has(name);
  if (isFile && !openFile) summaryScroll = scrollY;
  if (isFile && !rowsByName[scope()].has(name)) setScope('all');
  if ($('#doubts') && isFile !== Boolean(openFile)) $('#doubts').open = !isFile;
  $('#summary').hidden = isFile;
  $('#file').hidden = $('#file-tools').hidden = !isFile;
  $('#file-name').textContent = isFile ? name : '';
  if (isFile) {
    showFile(name);
    showLine(line);
  } else {
    showNotice(name && `There is no file ${name} in this report.`);
    showSummary();
  }
}

// A line or a file outside the change would bring the whole report straight back.
function onScopeChosen() {
  setScope($('#only-change').checked ? 'change' : 'all');
  if (!openFile) return;
  const line = scope() === 'all' || openFile.changed.has(currentLine) ? currentLine : 0;
  location.replace(rowsByName[scope()].has(openFile.name) ? addressOf(openFile.name, line) : '#');
  showAddress();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === $('#filter')) return;
  if (openFile && (event.key === 'n' || event.key === 'p')) goToMiss(event.key === 'n' ? 1 : -1);
  if (openFile && (event.key === 'Escape' || event.key === '/')) {
    location.hash = '';
    showAddress();
  }
  if (event.key === '/') {
    event.preventDefault();
    $('#filter').select();
    $('#filter').focus();
  }
}

$('#next-miss').onclick = () => goToMiss(1);
$('#previous-miss').onclick = () => goToMiss(-1);
$('#only-change')?.addEventListener('change', onScopeChosen);
history.scrollRestoration = 'manual';
addEventListener('keydown', onKey);
addEventListener('hashchange', showAddress);
search();
showAddress();
