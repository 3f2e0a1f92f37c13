GO ?= go
GO_TEST ?= $(GO) test
GOLANGCI_LINT ?= golangci-lint
PREFIX ?= /usr/local
FUZZTIME ?= 2m

# Many of the tests wait for other processes, so more run at once than there are cores.
RUN_TESTS = $(GO_TEST) $(TESTFLAGS) -vet=off -timeout 1h -parallel $$(($$(getconf _NPROCESSORS_ONLN) + 2))

.PHONY: build install dist test test-slow test-all race race-packages race-scripts demo bench fuzz lint clean

build:
	$(GO) build -o bin/ ./cmd/...

install: build
	scripts/lay-out bin bin/rbisect "$(DESTDIR)$(PREFIX)"

dist: build
	GO="$(GO)" scripts/dist bin/rbisect dist

test:
	scripts/install-packages test
	$(RUN_TESTS) -short ./...

test-slow:
	scripts/install-packages test-slow
	selection=$$(scripts/select-tests slow) && $(RUN_TESTS) $$selection

test-all:
	scripts/install-packages test-slow
	$(RUN_TESTS) ./...

race: race-packages race-scripts

race-packages race-scripts:
	scripts/install-packages test
	selection=$$(scripts/select-tests $@) && $(RUN_TESTS) -race $(RACE_FLAGS) $$selection

race-packages: RACE_FLAGS = -short

demo: build
	scripts/install-packages demo
	scripts/demo bin/rbisect

bench:
	scripts/install-packages bench
	$(GO) test ./cmd/rbisect ./store -p 1 -run '^$$' -bench . -benchtime 1x -timeout 1h

fuzz:
	grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=' ' read -r file target; do \
		$(GO) test "$${file%/*}" -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) || exit; \
	done

# The packages beneath worker are those that differ on macOS.
lint:
	$(GO) build ./...
	$(GO) vet ./...
	GOOS=darwin $(GO) build ./internal/exec/worker
	$(GOLANGCI_LINT) run ./...

clean:
	rm -rf bin dist
