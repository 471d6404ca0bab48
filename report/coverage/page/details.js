// The markers of decisions, and the panel that opens under a line.

// An outcome's symbol and its words.
function outcomeLabel(decision, index) {
  const { nextLine } = decision.outcomes[index];
  const destination = nextLine ? ` to line ${nextLine}` : '';
  if (decision.kind === 'branch') return index ? ['↗', `taken${destination}`] : ['↓', `fell through${destination}`];
  if (decision.kind === 'condition') return index ? ['T', 'true'] : ['F', 'false'];
  if (decision.outcomes.length === 1) return ['→', 'its cases'];
  return nextLine ? [`→${nextLine}:`, `case at line ${nextLine}`] : [`#${index + 1}:`, `case ${index + 1}`];
}

// Taken comes before not taken, and true before false.
function labelledOutcomes(decision) {
  const outcomes = decision.outcomes.map((outcome, index) => {
    const [symbol, words] = outcomeLabel(decision, index);
    return { ...outcome, symbol, words, state: stateOf(outcome) };
  });
  return decision.kind === 'switch' ? outcomes : outcomes.reverse();
}

function outcomeResult({ state, count }) {
  return { ran: withCommas(count), missed: isComplete ? 'never' : 'not seen', unmeasured: 'unmeasured' }[state];
}

function decisionMarker(tag, decision) {
  const outcomes = labelledOutcomes(decision);
  const what = decision.isCleanup ? 'Exception clean-up' : { branch: 'Branch', condition: 'Condition', switch: 'Switch' }[decision.kind];
  const title = `${what} at 0x${decision.copies[0].address}; ${outcomes.map((one) => `${one.words}: ${outcomeResult(one)}`).join('; ')}`;
  const marker = element(tag, { className: 'branch', title, ariaLabel: title }, ...outcomes.map(({ symbol, state, count }) => (
    element('span', { className: { ran: '', missed: 'never', unmeasured: 'unknown' }[state] }, `${symbol} ${state === 'unmeasured' ? '?' : brief(count)}`))));
  marker.classList.toggle('lost', outcomes.some((outcome) => outcome.lost));
  marker.classList.toggle('cleanup', decision.isCleanup);
  return marker;
}

// Why a line, or any outcome on it, is unmeasured.
function causesOf(line) {
  if (line.isCleanup) return [];
  const counting = line.decisions.filter((decision) => !decision.isCleanup).flatMap((decision) => decision.outcomes);
  const causes = [line, ...counting].filter((hits) => stateOf(hits) === 'unmeasured').map((hits) => hits.cause);
  return [...new Set(causes)].map((cause) => report.causes[cause]);
}

function caseList(file, decision) {
  return element('ul', { className: 'cases' }, ...labelledOutcomes(decision).map((outcome) => (
    element('li', { className: outcome.state }, markFor('b', outcome.state), ' ',
      outcome.nextLine ? linkTo(file.name, outcome.nextLine, outcome.words) : outcome.words, `: ${outcomeResult(outcome)}`))));
}

function testList(line) {
  if (line.tests.length === 0) return element('p', {}, 'It ran outside every test.');
  return element('ul', { className: 'line-tests' }, ...line.tests.map((test) => element('li', {}, report.tests.all[test][0])));
}

// The counts of a decision are those of all its copies, so they stand only beside an instruction that is the only one.
function decisionNotes(file, line, binary, address) {
  const isHere = (copy) => copy.binary === binary && copy.address === address;
  const decision = line.decisions.find(({ copies }) => copies.some(isHere));
  if (!decision) return [];
  if (decision.copies.length > 1) return [element('span', { className: 'comment' }, `one of ${decision.copies.length} copies`)];
  if (decision.kind !== 'branch') return [decisionMarker('span', decision)];
  const links = labelledOutcomes(decision).filter(({ nextLine }) => nextLine)
    .map(({ symbol, nextLine }) => linkTo(file.name, nextLine, `${symbol} line ${nextLine}`));
  return [decisionMarker('span', decision), ...links];
}

function instructionRow(file, address, [, count, text, callee], notes) {
  const code = element('code', {}, text, callee === undefined ? '' : element('span', { className: 'comment' }, `  ${file.symbols[callee]}`));
  return element('div', { className: `instruction ${stateOf({ count })}` },
    element('span', {}, address),
    element('span', { className: 'count' }, withCommas(count)),
    element('div', { className: 'text' }, code, ...notes));
}

function instructionList(file, line) {
  const list = element('div', { className: 'instructions' });
  let lastTitle;
  for (const [binary, symbol, start, ...instructions] of line.code) {
    const title = [binaries.length > 1 ? binaries[binary] : '', file.symbols[symbol]].filter(Boolean).join(': ');
    if (title !== lastTitle) list.append(element('h3', {}, title));
    let address = BigInt(`0x${start}`);
    for (const instruction of instructions) {
      const hex = address.toString(16);
      const row = instructionRow(file, hex, instruction, decisionNotes(file, line, binary, hex));
      row.classList.toggle('apart', title === lastTitle && instruction === instructions[0]);
      list.append(row);
      address += BigInt(instruction[0]);
    }
    lastTitle = title;
  }
  if (line.code.length === 0) list.append(element('h3', {}, 'The compiler left this line no instructions of its own.'));
  return list;
}

function detailsPanel(file, line) {
  const panel = element('div', { className: 'details' });
  for (const [phrase, remedy] of causesOf(line)) panel.append(element('p', {}, `Unmeasured: ${phrase}. ${remedy}`));
  for (const decision of line.decisions) {
    if (decision.kind === 'switch' && decision.outcomes.length > 1) panel.append(element('h3', {}, 'Cases'), caseList(file, decision));
  }
  if (line.tests && line.count !== '0') panel.append(element('h3', {}, 'Tests'), testList(line));
  panel.append(instructionList(file, line));
  return panel;
}

function toggleDetails(file, row) {
  const open = row.nextElementSibling?.matches('.details');
  if (open) row.nextElementSibling.remove();
  else row.after(detailsPanel(file, file.lines.get(Number(row.dataset.line))));
  row.querySelector('.count').ariaExpanded = !open;
}
