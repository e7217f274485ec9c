# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env && docker compose up -d
# docs/deployment.md has the rest.
name: shunter

x-service: &service
  restart: unless-stopped
  logging: {driver: local}

x-shunter: &shunter
  <<: *service
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *shunter
  env_file: [{path: .env, required: false}]
  environment:
    DATABASE_URL: postgresql://shunter@postgres:5432/shunter
    # Not in the URL, where some characters would need escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?write one to .env, as docs/deployment.md shows}
    REDIS_URL: redis://redis:6379/0
    INFLUXDB_URL: http://influxdb:8086/shunter
    SHUNTER_HOME: /var/lib/shunter
    SHUNTER_DATASET_UPLOADS: /srv/datasets
    SHUNTER_ALLOWED_HOSTS: web ${SHUNTER_ALLOWED_HOSTS:-}
  volumes:
    - data:/var/lib/shunter
    - datasets:/srv/datasets
  networks: [stores]
  depends_on:
    setup: {condition: service_completed_successfully}

x-check: &check
  interval: 10s
  timeout: 5s
  start_period: 2m

# Each of these checks starts Django, so they are rarer.
x-pulse: &pulse
  interval: 30s
  timeout: 25s
  start_period: 2m

services:
  setup:
    <<: *server
    command: [shunter, setup, --join-token-file, /srv/join/token]
    restart: "no"
    volumes:
      - data:/var/lib/shunter
      - datasets:/srv/datasets
      - join:/srv/join
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      influxdb: {condition: service_started}

  web:
    <<: *server
    command: [shunter, serve, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["${SHUNTER_PUBLISH:-127.0.0.1:8000}:8000"]
    networks: [stores, nodes]
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, sys; web = http.client.HTTPConnection("127.0.0.1:8000");
          web.request("GET", "/healthz"); sys.exit(web.getresponse().status != 200)

  scheduler:
    <<: *server
    command: [shunter, serve, cycles, forecasts]
    healthcheck:
      <<: *pulse
      test: [CMD, shunter, manage, alive, cycles, forecasts]

  background:
    <<: *server
    command: [shunter, serve, background, benchmarks, slurm, kubernetes, notifications]
    networks: [stores, outside] # For the mail server, webhooks and clusters.
    healthcheck:
      <<: *pulse
      test: [CMD, shunter, manage, alive, background, benchmarks, slurm, kubernetes, notifications]

  beat:
    <<: *server
    command: [shunter, serve, beat]
    healthcheck:
      <<: *pulse
      test: [CMD, shunter, manage, alive, beat]

  # Jobs run here, so it gets no .env, no data folder and no way to the stores.
  node:
    <<: *shunter
    command: [shunter, worker, --pool, default, --node, node1, --join-token-file, /srv/join/token]
    hostname: node1
    environment:
      SHUNTER_URL: http://web:8000
      SHUNTER_HOME: /home/shunter/worker
    volumes:
      - node:/home/shunter
      - datasets:/srv/datasets:ro
      - join:/srv/join:ro
    networks: [nodes]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, test, -s, /home/shunter/worker/nodes/default/node1/token]

  postgres:
    <<: *service
    image: postgres:17.6-alpine
    environment:
      POSTGRES_USER: shunter
      POSTGRES_PASSWORD: *password
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      <<: *check
      # Over TCP: while it makes the database, a passing server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shunter]

  # It holds only wake-ups, so nothing is saved.
  redis:
    <<: *service
    image: redis:7.4.6-alpine
    command: [redis-server, --save, ""]
    networks: [stores]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, ping]

  influxdb:
    <<: *service
    image: influxdb:1.11.8
    environment:
      # Each job adds series, and the default limits would refuse the 100,001st.
      INFLUXDB_DATA_MAX_VALUES_PER_TAG: "0"
      INFLUXDB_DATA_MAX_SERIES_PER_DATABASE: "0"
      INFLUXDB_DATA_INDEX_VERSION: tsi1
      INFLUXDB_DATA_QUERY_LOG_ENABLED: "false"
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_REPORTING_DISABLED: "true"
    volumes: ["influxdb:/var/lib/influxdb"]
    networks: [stores]
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8086/ping"]

networks:
  stores: {internal: true}
  nodes:
  outside:

volumes:
  data:
  datasets:
  join:
  node:
  postgres:
  influxdb:
