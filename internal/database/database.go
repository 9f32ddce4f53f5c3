// Package database connects to the PostgreSQL that replicas and workers share.
package database

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/secret"
)

// DB is a pool of connections to a database with this release's schema.
type DB struct {
	*pgxpool.Pool
	// Key is the one that the database's files are sealed with.
	Key Key
}

// Open connects and brings the schema up to date. It refuses, untouched, a
// database with a newer schema or one that was set up with another key. An
// error that waiting may cure is an ErrUnreachable.
func Open(ctx context.Context, url secret.Value, key Key) (*DB, error) {
	config, err := poolConfig(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("the database: %w", err)
	}
	db := &DB{Pool: pool, Key: key}
	if err := db.migrate(ctx); err != nil {
		pool.Close()
		if Transient(err) {
			return nil, fmt.Errorf("%w; check --database-url and that PostgreSQL is up: %w", ErrUnreachable, err)
		}
		return nil, fmt.Errorf("the database of --database-url cannot be used: %w", err)
	}
	return db, nil
}

// Fence fails if whoever writes has lost the right to. It keeps that right
// from being taken until the transaction ends.
type Fence func(context.Context, pgx.Tx) error

type fenceKey struct{}

// WithFence has each transaction that writes under the context pass a fence.
func WithFence(ctx context.Context, fence Fence) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence)
}

// PassFence is for a transaction that is about to write.
func PassFence(ctx context.Context, tx pgx.Tx) error {
	if fence, ok := ctx.Value(fenceKey{}).(Fence); ok && fence != nil {
		return fence(ctx, tx)
	}
	return nil
}
