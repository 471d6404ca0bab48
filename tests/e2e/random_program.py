"""Writes A64 programs whose control flow is random, and which always end."""
import random

CONDITIONS = 'eq ne cs cc mi pl vs vc hi ls ge lt gt le al'.split()
FUNCTIONS = 12

# x19 is a random number, and x20 counts down the calls that may still be made.
SHUFFLE = ['eor x19, x19, x19, lsl #13', 'eor x19, x19, x19, lsr #7', 'eor x19, x19, x19, lsl #17']


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.labels = 0

    def label(self):
        self.labels += 1
        return f'.L{self.labels}'

    def straight(self, _):
        # The longest outgrow QEMU's blocks and cross pages.
        length = self.random.choices([0, 1, 3, 9, 600], [5, 10, 10, 5, 0.3])[0]
        return self.random.choices(['nop', 'add x1, x1, #1', 'ldr x2, [sp]', 'dmb ish', 'yield'], [9, 9, 9, 1, 0.1],
                                   k=length)

    def conditional(self, depth):
        over, bit = self.label(), self.random.randrange(64)
        test = self.random.choice([
            [f'cmp x19, x19, lsl #{bit}', f'b.{self.random.choice(CONDITIONS)} {over}'],
            [f'{self.random.choice(["tbz", "tbnz"])} x19, #{bit}, {over}'],
            [f'and x1, x19, #{self.random.choice([1, 7, 63])}', f'{self.random.choice(["cbz", "cbnz"])} x1, {over}']])
        return [*SHUFFLE, *test, *self.statements(depth + 1), f'{over}:']

    def loop(self, _):
        top = self.label()
        rounds = self.random.choice([2, 4, 5, 23, 24, 25, 70])  # around the limits of atom packets
        return [f'mov x3, #{rounds}', f'{top}:', 'subs x3, x3, #1', f'b.ne {top}']

    def switch(self, depth):
        table, done, cases = self.label(), self.label(), [self.label() for _ in range(4)]
        lines = [*SHUFFLE, 'and x1, x19, #3', f'adr x2, {table}', 'add x2, x2, x1, lsl #2', 'br x2', f'{table}:']
        lines += [f'b {case}' for case in cases]
        for case in cases:
            lines += [f'{case}:', *self.statements(depth + 2), f'b {done}']
        return [*lines, f'{done}:']

    def call(self, _):
        over, callee = self.label(), f'f{self.random.randrange(FUNCTIONS)}'
        how = self.random.choice([[f'bl {callee}'], [f'ldr x1, ={callee}', 'blr x1'],
                                  [f'ldr x1, ={callee}', 'paciza x1', 'blraaz x1']])
        return ['subs x20, x20, #1', f'b.mi {over}', *how, f'{over}:']

    def rarity(self, _):
        return self.random.choice([['isb'], ['b .+4'], ['mov x8, #173', 'svc #0']])

    def statements(self, depth):
        kinds = [self.straight, self.loop, self.call, self.rarity, self.conditional, self.switch]
        weights = [4, 1, 3, 0.5] + ([5, 1] if depth < 3 else [0, 0])
        chosen = self.random.choices(kinds, weights, k=self.random.randrange(3) if depth else 6)
        return [line for kind in chosen for line in kind(depth)]

    def function(self, index):
        signed = self.random.random() < 0.2
        return [f'.skip {self.random.choice([0, 0, 4096, 200000])}', f'.type f{index}, %function', f'f{index}:',
                *(['paciasp'] if signed else []), 'str x30, [sp, #-16]!', *self.statements(0),
                'ldr x30, [sp], #16', 'retaa' if signed else 'ret', '.ltorg', f'.size f{index}, . - f{index}']

    def program(self):
        lines = ['.arch armv8.3-a', '.global _start', '.type _start, %function', '_start:',
                 f'ldr x19, ={self.random.getrandbits(64) | 1}', 'mov x21, #20', '1:']
        for index in range(FUNCTIONS):
            lines += ['mov x20, #40', f'bl f{index}']
        lines += ['subs x21, x21, #1', 'b.ne 1b', 'mov x0, #0', 'mov x8, #94', 'svc #0', '.ltorg']
        for index in range(FUNCTIONS):
            lines += self.function(index)
        return '\n'.join(lines) + '\n'


def random_program(seed):
    return Generator(seed).program()
