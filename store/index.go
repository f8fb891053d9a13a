package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	boltErrors "go.etcd.io/bbolt/errors"

	"gpuenv/resolver/artifact"
)

// Summary is what index.db holds for each archive, so that `store info` need not read the listings.
type Summary struct {
	Name   string          `json:"name"`
	Digest artifact.Digest `json:"sha256"`
	Files  int             `json:"files"`
	Size   artifact.Size   `json:"size"`  // unpacked
	Added  time.Time       `json:"added"` // when the listing was written, which tells a stale summary
}

const archivesBucket = "archives"

// addToIndex adds an archive's summary to index.db. A failure does no harm, as readers fall back on the listing.
func (s *Store) addToIndex(archive artifact.Digest) {
	_ = s.updateIndex(func(bucket *bbolt.Bucket) error {
		_, err := s.summaryVia(bucket, archive)
		return err
	})
}

// summaries describes every archive, and makes the index match them.
func (s *Store) summaries() ([]Summary, error) {
	archives, err := s.own.archives()
	if err != nil {
		return nil, err
	}
	var all []Summary
	gather := func(bucket *bbolt.Bucket) error {
		all = []Summary{}
		for _, archive := range archives {
			sum, err := s.summaryVia(bucket, archive)
			if err != nil {
				return err
			}
			if sum.Name != "" {
				all = append(all, sum)
			}
		}
		return dropOthers(bucket, archives)
	}
	if s.updateIndex(gather) != nil { // busy, read-only, or no store yet
		err = gather(nil)
	}
	return all, err
}

// summaryVia takes an archive's summary from the bucket if it is current there, and else makes it from the listing.
// The bucket may be nil. An unreadable listing gives the zero Summary.
func (s *Store) summaryVia(bucket *bbolt.Bucket, archive artifact.Digest) (Summary, error) {
	info, err := os.Stat(s.own.listing(archive))
	if err != nil {
		return Summary{}, nil
	}
	sum, isIndexed := indexedSummary(bucket, archive)
	if isIndexed && sum.Added.Equal(info.ModTime()) {
		return sum, nil
	}
	listing, err := s.own.readListing(archive)
	if err != nil {
		return Summary{}, nil
	}
	sum = Summary{Name: listing.Name, Digest: archive, Added: info.ModTime().UTC()}
	for _, file := range listing.Files {
		if file.stored() {
			sum.Files, sum.Size = sum.Files+1, sum.Size+file.Size
		}
	}
	if bucket == nil {
		return sum, nil
	}
	data, _ := json.Marshal(seal(sum))
	return sum, bucket.Put(archive[:], data)
}

func indexedSummary(bucket *bbolt.Bucket, archive artifact.Digest) (sum Summary, ok bool) {
	var value sealed // as bbolt does not notice a changed byte
	if bucket == nil || json.Unmarshal(bucket.Get(archive[:]), &value) != nil || value.open(&sum) != nil {
		return Summary{}, false
	}
	return sum, sum.Digest == archive
}

func dropOthers(bucket *bbolt.Bucket, archives []artifact.Digest) error {
	if bucket == nil {
		return nil
	}
	var stale [][]byte
	err := bucket.ForEach(func(key, _ []byte) error {
		if len(key) != len(artifact.Digest{}) {
			return errBrokenSeal
		}
		if !slices.Contains(archives, artifact.Digest(key)) {
			stale = append(stale, key)
		}
		return nil
	})
	for _, key := range stale {
		err = errors.Join(err, bucket.Delete(key))
	}
	return err
}

// updateIndex opens the database for one transaction, and starts it afresh if it is damaged.
func (s *Store) updateIndex(update func(*bbolt.Bucket) error) error {
	path := s.own.folder("index.db")
	err := transact(path, update)
	if err == nil || errors.Is(err, boltErrors.ErrTimeout) || s.ignoreUnwritable(err) == nil {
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
