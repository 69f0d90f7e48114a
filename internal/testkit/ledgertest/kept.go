package ledgertest

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Sizes returns the numbers of visits that benchmarks read: 10,000, and TOLLHOUSE_BENCH_VISITS or a million.
func Sizes(t testing.TB) []int {
	most, err := strconv.Atoi(cmp.Or(os.Getenv("TOLLHOUSE_BENCH_VISITS"), "1000000"))
	require(t, err)
	return []int{10_000, most}
}

// Kept returns the place of a ledger that outlasts a benchmark: a schema in the
// database that TOLLHOUSE_BENCH_URL names, or without that a file in dir.
func Kept(t testing.TB, dir, name string) string {
	server := os.Getenv("TOLLHOUSE_BENCH_URL")
	if server == "" {
		return filepath.Join(dir, name+".db")
	}
	db, err := pgx.Connect(t.Context(), server)
	require(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), "CREATE SCHEMA IF NOT EXISTS "+name)
	require(t, err)
	u, err := url.Parse(server)
	require(t, err)
	query := u.Query()
	query.Set("search_path", name)
	u.RawQuery = query.Encode()
	return u.String()
}
