package database

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/secret"
)

const (
	poolSize       = 10
	connectTimeout = 5 * time.Second
	// maxSilence is how long this end waits for a server that acknowledges nothing.
	maxSilence = 30 * time.Second
)

// sessionSettings keep a process that is cut off or frozen from holding locks for
// long, unless the URL has others. Nothing may be acknowledged before it is on disk.
const sessionSettings = `
	SELECT set_config(name, value, false) FROM (VALUES
		('idle_in_transaction_session_timeout', '30s'),
		('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '4'),
		('tcp_user_timeout', '30s')
	) AS wanted (name, value) WHERE name <> ALL ($1)
	UNION ALL
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

func poolConfig(url secret.Value) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url.Reveal())
	// Only this one still shows whether the pool's size was given.
	plain, plainErr := pgx.ParseConfig(url.Reveal())
	if err != nil || plainErr != nil {
		// The parser's own words may quote the password.
		return nil, errors.New("--database-url is not like postgres://user:password@host:5432/sluice")
	}
	if _, given := plain.RuntimeParams["pool_max_conns"]; !given {
		config.MaxConns = poolSize
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	config.PingTimeout = config.ConnConfig.ConnectTimeout
	dialer := net.Dialer{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: maxSilence / 3, Interval: maxSilence / 6, Count: 4},
		Control:         limitSilence,
	}
	config.ConnConfig.DialFunc = dialer.DialContext

	given := []string{}
	for name := range plain.RuntimeParams {
		given = append(given, name)
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnConfig.ConnectTimeout)
		defer cancel()
		_, err := conn.Exec(ctx, sessionSettings, given)
		return err
	}
	return config, nil
}
