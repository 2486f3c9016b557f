KAFKA_PORT ?= 9092
KAFKA_DIR ?= target/kafka-$(KAFKA_PORT)
# These shape the Kafka of every target: see scripts/kafka.
export SCARPD_KAFKA_NODES ?= $(KAFKA_NODES)
export SCARPD_KAFKA_DELAY_MS ?= $(KAFKA_DELAY_MS)
export SCARPD_KAFKA_VERSION ?= $(KAFKA_VERSION)
export SCARPD_KAFKA_MANAGED ?= $(KAFKA_MANAGED)
PREFIX ?= /usr/local
SYSCONFDIR ?= /etc

# OpenSSL is built from source where the system has no headers for it.
FEATURES ?= $(shell test -n "$$OPENSSL_DIR" || pkg-config --exists openssl 2>/dev/null || echo --features vendored-openssl)
CARGO_FLAGS = --locked $(FEATURES)
TARGET = $(or $(CARGO_TARGET_DIR),target)
BINARY ?= $(TARGET)/release/scarpd
SCRIPTS = scripts/lib.sh $(shell grep -rls "^\#!.*bash" .ci scripts benches)

.PHONY: fuzz test-python test-registry test-interop accuracy help build demo test test-build lint soak failover upgrade record-release check-deploy check-live bench install uninstall kafka-up kafka-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the release binary
	cargo build --release $(CARGO_FLAGS)

demo: ## Run the demo; needs no broker and no Java
	cargo run --release $(CARGO_FLAGS) -- demo --records 50000

# The broker's tests mostly wait, so more of them run at once than a small machine has cores.
test: test-build ## Run the tests, with a real Kafka for those that need one; the long ones have targets of their own
	scripts/kafka with cargo test $(CARGO_FLAGS) --no-fail-fast -- --include-ignored --test-threads=4 --skip older_binary --skip failover::

test-build:
	scripts/kafka fetch >/dev/null
	cargo test $(CARGO_FLAGS) --no-run

lint: ## Check formatting, and run clippy, shellcheck and ruff
	cargo fmt --check
	ruff check --no-cache
	shellcheck --external-sources $(SCRIPTS)
	cargo clippy $(CARGO_FLAGS) --workspace --all-targets -- -D warnings

test-python: ## Build the Python package in a fresh environment, check its types, and run its tests
	cargo test $(CARGO_FLAGS) --test cli --no-run
	scripts/test-python $(TARGET)/debug/scarpd

test-registry: ## Run the tests of Avro and Protobuf on a real schema registry
	scripts/test-registry $(CARGO_FLAGS)

test-interop: ## Run scarpd with Confluent's serializers, Debezium, an identity provider and three SQL engines
	cargo test $(CARGO_FLAGS) --test cli --no-run
	scripts/test-interop $(TARGET)/debug/scarpd $(PARTS)

# An allocation that the input inflates past the limit aborts the run.
fuzz: ## Feed damaged records, schemas and files to the decoders for some minutes, in 512 MiB
	PROPTEST_CASES=200000 cargo test $(CARGO_FLAGS) -p scarpd-core --lib record:: \
		--config 'target."cfg(all())".runner = "prlimit --data=536870912"' -- --test-threads=1

soak: ## Run the long fault test on three real brokers, after a longer simulation
	SCARPD_SCHEDULES=600 cargo test --release $(CARGO_FLAGS) --test simulation
	cargo test --release $(CARGO_FLAGS) --test broker --no-run
	SCARPD_SOAK=long SCARPD_KAFKA_NODES=$(or $(KAFKA_NODES),3) SCARPD_KAFKA_DELAY_MS=$(or $(KAFKA_DELAY_MS),0) \
		scripts/kafka with cargo test --release $(CARGO_FLAGS) --test broker soak -- --ignored --nocapture

failover: ## Kill and freeze brokers under load, and measure the pauses
	cargo test --release $(CARGO_FLAGS) --test broker failover:: -- --ignored --nocapture --test-threads=1

upgrade: ## Kill the binary OLD halfway through the CSV file DATA, and let this build carry on (FLAGS go to init)
	cargo test $(CARGO_FLAGS) --test broker --no-run
	scripts/kafka with cargo test $(CARGO_FLAGS) --test broker older_binary::is_killed -- --ignored --nocapture

record-release: ## Write what the binary OLD leaves in Kafka to the folder RECORDING, for tests/formats
	cargo test $(CARGO_FLAGS) --test broker --no-run
	scripts/kafka with cargo test $(CARGO_FLAGS) --test broker older_binary::is_recorded -- --ignored

accuracy: ## Print the accuracy tables for the CSV files in DATA (TABLES picks some)
	cargo run --release $(CARGO_FLAGS) --example accuracy -- $(if $(DATA),--data "$(DATA)") $(TABLES)

check-deploy: ## Put the files under deploy/ through their real tools
	cargo test $(CARGO_FLAGS) --test cli --no-run
	scripts/check-deploy $(TARGET)/debug/scarpd $(PARTS)

check-live: ## As root, run the unit under a live systemd, and build and start the image
	cargo build $(CARGO_FLAGS)
	scripts/check-live $(TARGET)/debug/scarpd $(PARTS)

bench: ## Measure speed and memory against a copy loop, and Kafka Streams with MOA
	benches/run $(CARGO_FLAGS)

# Builds only if there is no binary, so that `sudo make install` needs no cargo.
$(BINARY):
	$(MAKE) build

install: $(BINARY) ## Install the binary, the systemd unit and the docs under PREFIX
	install -D -m 755 $(BINARY) $(DESTDIR)$(PREFIX)/bin/scarpd
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system $(DESTDIR)$(SYSCONFDIR)/scarpd
	install -d -m 700 $(DESTDIR)$(SYSCONFDIR)/scarpd/secrets
	sed 's|/usr/local/|$(PREFIX)/|; s|/etc/scarpd|$(SYSCONFDIR)/scarpd|' deploy/systemd/scarpd.service | \
		install -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/systemd/system/scarpd.service
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/scarpd $(wildcard docs/*.md) docs/openapi.json
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/scarpd/schemas $(wildcard docs/schemas/*)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/scarpd deploy/prometheus/alerts.yml deploy/grafana/scarpd.json
	@echo "Next: write $(SYSCONFDIR)/scarpd/scarpd.toml ('scarpd init' drafts it), then"
	@echo "  systemctl daemon-reload && systemctl enable --now scarpd"

uninstall: ## Remove what install put there, apart from settings and secrets
	rm -f $(DESTDIR)$(PREFIX)/bin/scarpd $(DESTDIR)$(PREFIX)/lib/systemd/system/scarpd.service
	rm -rf $(DESTDIR)$(PREFIX)/share/doc/scarpd $(DESTDIR)$(PREFIX)/share/scarpd

kafka-up: ## Start an empty Kafka on 127.0.0.1:9092 (see KAFKA_PORT, KAFKA_NODES, KAFKA_DELAY_MS, KAFKA_VERSION)
	@scripts/kafka up $(KAFKA_DIR) $(KAFKA_PORT)

kafka-down: ## Stop it and delete its data
	@scripts/kafka down $(KAFKA_DIR)
