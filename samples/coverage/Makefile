# The library is built as it ships: optimised, with no instrumentation. Only -g is needed.
CC = aarch64-linux-gnu-gcc
CFLAGS = -O2 -g -Wall -Wextra

# Give RECORD= (empty) on a machine with CoreSight.
RECORD = --emulate

# A test that is inlined is no call, and could not be told from the others.
duration_test: duration_test.c duration.h libduration.so
	$(CC) $(CFLAGS) -fno-inline -o $@ $< -L. -lduration '-Wl,-rpath,$$ORIGIN'

libduration.so: duration.c duration.h
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $<

# ROOT is the top of the repository, since CI services look files up from there.
ROOT = .
coverage: duration_test
	cstrace coverage $(RECORD) --root $(ROOT) --format text \
	    --format html=coverage.html --format markdown=coverage.md --format cobertura=coverage.xml \
	    --format json=coverage.json -- ./duration_test

# Every line and branch that has changed since BASE must be covered. The diff goes through a file, since a pipe would
# hide a failure of git, and an empty diff passes.
BASE = origin/main
review: duration_test
	git diff --merge-base $(BASE) --output=change.diff
	cstrace coverage $(RECORD) --root $(ROOT) --diff change.diff --fail-under-line 100 --fail-under-branch 100 \
	    --test-functions 'check_*' --format text --format markdown=change.md --format html=change.html \
	    -- ./duration_test

clean:
	rm -f duration_test libduration.so coverage.html coverage.md coverage.xml coverage.json change.diff change.md \
	    change.html

.PHONY: coverage review clean
