// Colours source in the manner of C.
const keywords = new Set(`alignas alignof asm auto bool break case catch char class const constexpr continue default delete
  do double else enum explicit extern false float for goto if inline int long namespace new noexcept nullptr operator
  private protected public return short signed sizeof static struct switch template this throw true try typedef typename
  union unsigned using virtual void volatile while`.split(/\s+/));
const tokens = /(\/\/.*|\/\*[^]*?(?:\*\/|$))|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\b\d[\w.']*)|(^\s*#\s*\w+)|\w+/g;

// `state.inComment` carries a block comment over to the next.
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
