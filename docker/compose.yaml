# Put token, tls.crt and tls.key in docker/secrets/, readable by user 7340. Then: docker compose -f docker/compose.yaml up
services:
  geomd:
    image: geomd:cuda
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cuda
    environment:
      GEOMD_TOKEN_FILE: /run/secrets/token
      GEOMD_TLS_CERT: /run/secrets/tls-cert
      GEOMD_TLS_KEY: /run/secrets/tls-key
    secrets: [token, tls-cert, tls-key]
    ports: ["7340:7340"]
    volumes: ["state:/var/lib/geomd"]
    restart: unless-stopped
    stop_grace_period: 40s # longer than the daemon's --grace
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

volumes:
  state:

secrets:
  token: {file: secrets/token}
  tls-cert: {file: secrets/tls.crt}
  tls-key: {file: secrets/tls.key}
