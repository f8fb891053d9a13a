package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	boltErrors "go.etcd.io/bbolt/errors"

	"gpuenv/resolver/artifact"
)

// summary is what index.db holds for each listing, so that `store info` need not read them all.
type summary struct {
	Name  string
	Files int
	Size  artifact.Size
}

const archivesBucket = "archives"

func summarize(listing Listing) summary {
	sum := summary{Name: listing.Name}
	for _, file := range listing.Files {
		if file.stored() {
			sum.Files, sum.Size = sum.Files+1, sum.Size+file.Size
		}
	}
	return sum
}

// remember may fail without harm: whoever misses the entry reads the listing.
func (s *Store) remember(listing Listing) {
	_ = s.updateIndex(func(bucket *bbolt.Bucket) error { return putSummary(bucket, listing.Archive, summarize(listing)) })
}

// putSummary seals the value, as bbolt does not notice a changed byte.
func putSummary(bucket *bbolt.Bucket, archive artifact.Digest, sum summary) error {
	value, err := json.Marshal(seal(sum))
	if err != nil {
		return err
	}
	return bucket.Put(archive[:], value)
}

// updateIndex opens the database for one transaction, and starts it afresh if it is damaged.
func (s *Store) updateIndex(update func(*bbolt.Bucket) error) error {
	path := s.own.folder("index.db")
	err := transact(path, update)
	if err == nil || errors.Is(err, boltErrors.ErrTimeout) || s.optional(err) == nil {
		return err
	}
	// A panic inside Open leaks the old file's lock, so the new one must be another file.
	if err := os.Remove(path); err != nil {
		return err
	}
	return transact(path, update)
}

// transact turns the panics and memory faults that a damaged file causes in bbolt into errors.
func transact(path string, update func(*bbolt.Bucket) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", path, cause)
		}
	}()
	db, err := bbolt.Open(path, 0o666, &bbolt.Options{Timeout: 200 * time.Millisecond, NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(archivesBucket))
		if err != nil {
			return err
		}
		return update(bucket)
	})
}
