// The page's scripts are joined into one module, in the order that report/CMakeLists.txt gives.
// Names and source reach the page only as text nodes.
const $ = (selector) => document.querySelector(selector);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Reads one of the blocks that report/coverage/page/html_data.cpp writes. Counts there are strings, as they may pass 2^53.
const readData = (name) => JSON.parse($(`#data-${name}`).textContent);

const report = readData('report');
const isComplete = !('incomplete' in document.body.dataset);
const binaries = [...document.querySelectorAll('#binaries b')].map((name) => name.textContent);

// "change" while only the lines of the diff are shown, and otherwise "all".
const scope = () => document.body.dataset.scope;

const withCommas = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ',');
const counted = (count, noun) => `${withCommas(count)} ${noun}${String(count) === '1' ? '' : 's'}`;
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const brief = (count) => (count.length > 6 ? compact.format(BigInt(count)) : withCommas(count));

const addressOf = (name, line) => `#${encodeURIComponent(name).replaceAll('%2F', '/')}${line ? `:${line}` : ''}`;
const linkTo = (name, line, text) => element('a', { href: addressOf(name, line) }, text);

// `cause` is empty unless the trace cannot tell.
const stateOf = ({ count, cause }) => (count !== '0' ? 'ran' : cause ? 'unmeasured' : 'missed');

const marks = {
  ran: ['✓', 'ran'],
  partial: ['◐', 'an outcome is missing'],
  missed: ['✕', isComplete ? 'never ran' : 'not seen'],
  unmeasured: ['?', 'unmeasured'],
  cleanup: ['↯', 'exception clean-up, which is not in the totals'],
  excluded: ['–', 'excluded by a marker'],
};

function markFor(tag, state) {
  const [glyph, title] = marks[state] ?? ['', ''];
  return element(tag, { className: 'mark', title }, glyph);
}
