package server

import (
	"context"

	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/store"
)

// storeError is no fault of a forge or of a pull request, and is waited out.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func ofStore(err error) error {
	if err == nil {
		return nil
	}
	return storeError{err}
}

// markingStore gives each of its errors as a storeError.
type markingStore struct{ store.Store }

func (s markingStore) View(ctx context.Context, read func(store.Tx)) error {
	return ofStore(s.Store.View(ctx, read))
}

func (s markingStore) Update(ctx context.Context, write func(store.Tx)) error {
	return ofStore(s.Store.Update(ctx, write))
}

// patientStore waits out an outage. It is for writes that do no harm if they are made twice.
type patientStore struct{ store.Store }

func (s patientStore) View(ctx context.Context, read func(store.Tx)) error {
	return cluster.Persist(ctx, func() error { return s.Store.View(ctx, read) })
}

func (s patientStore) Update(ctx context.Context, write func(store.Tx)) error {
	return cluster.Persist(ctx, func() error { return s.Store.Update(ctx, write) })
}
