# The library is built as it ships: optimised, with no instrumentation. Only -g is needed.
CC = aarch64-linux-gnu-gcc
CFLAGS = -O2 -g -Wall -Wextra

# Give RECORD= (empty) on a machine with CoreSight.
RECORD = --emulate
GATES = --fail-under-branch 75 --fail-under-line 90 --require-complete

duration_test: duration_test.c duration.h libduration.so
	$(CC) $(CFLAGS) -o $@ $< -L. -lduration '-Wl,-rpath,$$ORIGIN'

libduration.so: duration.c duration.h
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $<

# ROOT is the top of the repository, since CI services look files up from there.
ROOT = .
coverage: duration_test
	cstrace coverage $(RECORD) $(GATES) --root $(ROOT) --binary libduration.so --format text \
	    --format html=coverage.html --format markdown=coverage.md --format cobertura=coverage.xml \
	    --format json=coverage.json -- ./duration_test

clean:
	rm -f duration_test libduration.so coverage.html coverage.md coverage.xml coverage.json

.PHONY: coverage clean
