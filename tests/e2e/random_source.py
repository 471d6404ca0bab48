"""Writes C and C++ programs of random statements, one to a line, which always end and have no undefined behaviour."""
import random

FUNCTIONS = 10

PRELUDE = '''#include <stdlib.h>
volatile unsigned sink;
unsigned table[8];
__attribute__((noinline)) void note(unsigned value) { sink = sink * 31 + value; }
'''
CXX_PRELUDE = '''struct Guard {
  unsigned id;
  ~Guard() { note(id); }
};
'''


class Generator:
    def __init__(self, seed, cxx):
        self.random = random.Random(seed)
        self.cxx = cxx
        self.names = 0
        self.callable = []

    def number(self):
        self.names += 1
        return self.names + 10

    def variable(self):
        return self.random.choice('abx')

    def comparison(self):
        value = self.variable()
        return self.random.choice([
            f'{value} % {self.random.choice([3, 5, 7, 23])} == {self.random.randrange(3)}',
            f'({value} & {1 << self.random.randrange(9)})',
            f'{value} % 1000 > {self.random.choice([20, 500, 950])}',
            f'table[{value} & 7] < {self.variable()}'])

    def condition(self):
        operator = self.random.choice([' && ', ' || '])
        return operator.join(self.comparison() for _ in range(self.random.choice([1, 1, 1, 2, 3])))

    def block(self, head, depth, in_loop, tail='}'):
        return [f'{head} {{'.lstrip(), *(f'  {line}' for line in self.statements(depth + 1, in_loop)), tail]

    def arithmetic(self, *_):
        return [f'x = x * {self.number() | 1} + {self.random.choice("ab")};']

    def store(self, *_):
        return [f'table[{self.variable()} & 7] += {self.number()};']

    def call(self, *_):
        if self.callable and self.random.random() < 0.3:
            return [f'x += {self.random.choice(self.callable)}(x, a + {self.number()});']
        return [f'note({self.random.choice([self.number(), self.variable()])});']

    def select(self, *_):
        return self.random.choice([[f'if ({self.comparison()})', f'  x += {self.number()};'],
                                   [f'x += {self.comparison()} ? a : {self.number()};']])

    def leave(self, _, in_loop):
        ways = ['return 0;', f'return x + {self.number()};', *(['break;', 'continue;'] if in_loop else []),
                *(['throw x;'] if self.cxx else [])]
        return [f'if ({self.condition()}) {{', *self.random.choice([[], ['  note(1);']]),
                f'  {self.random.choice(ways)}', '}']

    def branch(self, depth, in_loop):
        if self.random.random() < 0.6:
            return self.block(f'if ({self.condition()})', depth, in_loop)
        return [*self.block(f'if ({self.condition()})', depth, in_loop)[:-1], *self.block('} else', depth, in_loop)]

    def loop(self, depth, _):
        counter = f'i{self.number()}'
        return self.block(f'for (unsigned {counter} = 0; {counter} < a % 4; ++{counter})', depth, True)

    def switch(self, depth, _):
        lines = [f'switch ({self.variable()} % 13) {{']
        for label in [*(f'case {value}' for value in sorted(self.random.sample(range(11), 8))), 'default']:
            lines += [f'{label}:', f'  note({self.number()});']
            if self.random.random() < 0.2:
                lines += [f'  {line}' for line in self.branch(depth + 1, False)]
            lines += ['  break;'] if self.random.random() < 0.85 else []
        return [*lines, '}']

    def guarded(self, depth, in_loop):
        head, *rest = self.block('', depth, in_loop)
        return [head, f'  Guard guard{{{self.number()}}};', *rest]

    def attempt(self, depth, in_loop):
        return [*self.block('try', depth, in_loop, '} catch (unsigned thrown) {'), '  note(thrown);', '}']

    def closure(self, *_):
        name = f'step{self.number()}'
        return [f'auto {name} = [&](unsigned by) {{', f'  if ({self.comparison()})', '    note(by);',
                '  return x + by;', '};', f'x = {name}(a);']

    def statements(self, depth, in_loop):
        kinds = {self.arithmetic: 3, self.store: 2, self.call: 4, self.select: 1.5, self.leave: 1.5}
        if depth < 3:
            kinds |= {self.branch: 3, self.loop: 1, self.switch: 0.4}
            kinds |= {self.guarded: 0.7, self.attempt: 0.5, self.closure: 0.4} if self.cxx else {}
        chosen = self.random.choices(list(kinds), list(kinds.values()), k=self.random.randint(1, 3 if depth else 7))
        return [line for kind in chosen for line in kind(depth, in_loop)]

    def function(self, index):
        name = f'f{index}'
        head = self.random.choice(['static', 'static inline', '__attribute__((noinline))', ''])
        is_template = self.cxx and self.random.random() < 0.3
        head = f'template <typename T> unsigned {name}(T a, unsigned b)' if is_template else (
            f'{head} unsigned {name}(unsigned a, unsigned b)'.lstrip())
        lines = [f'{head} {{', '  unsigned x = a ^ b;', *(f'  {line}' for line in self.statements(0, False)),
                 '  return x;', '}']
        self.callable = [*self.callable[-2:], name, *([f'{name}<unsigned long>'] if is_template else [])]
        return lines

    def program(self):
        lines = [line for index in range(FUNCTIONS) for line in self.function(index)]
        lines += ['int main(int argc, char** argv) {', '  unsigned seed = atoi(argv[1]);',
                  '  for (int round = 0; round < argc; ++round) {']
        for index in range(FUNCTIONS):
            call = f'note(f{index}(seed >> 7, seed >> 13));'
            lines += ['    seed = seed * 1664525 + 1013904223;',
                      *(['    try {', f'      {call}', '    } catch (unsigned) {', '      note(2);', '    }']
                        if self.cxx else [f'    {call}'])]
        return PRELUDE + (CXX_PRELUDE if self.cxx else '') + '\n'.join([*lines, '  }', '  return 0;', '}\n'])


def random_source(seed, cxx):
    """The program takes one argument, a number."""
    return Generator(seed, cxx).program()
