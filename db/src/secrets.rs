//! The table of users' stored secrets. They arrive here sealed.

use portcullis_common::Time;

use crate::{Database, DbError};

pub struct SealedSecret {
    pub name: String,
    pub sealed: String,
    pub changed: Time,
}

impl Database {
    pub async fn secrets_of(&self, user_id: &str) -> Result<Vec<SealedSecret>, DbError> {
        let query = sqlx::query_as("SELECT name, sealed, changed_at FROM stored_secrets WHERE user_id = $1");
        let rows: Vec<(String, String, i64)> = query.bind(user_id).fetch_all(&self.pool).await?;
        let read = |(name, sealed, changed)| SealedSecret { name, sealed, changed: Time::from_signed(changed) };
        Ok(rows.into_iter().map(read).collect())
    }

    /// All or none, so that a new name is never kept with an old password.
    pub async fn store_secrets(&self, user_id: &str, secrets: &[SealedSecret]) -> Result<(), DbError> {
        let sql = "INSERT INTO stored_secrets (user_id, name, sealed, changed_at) VALUES ($1, $2, $3, $4) \
            ON CONFLICT (user_id, name) DO UPDATE SET sealed = $3, changed_at = $4";
        let mut transaction = self.pool.begin().await?;
        for SealedSecret { name, sealed, changed } in secrets {
            let query = sqlx::query(sql).bind(user_id).bind(name).bind(sealed).bind(changed.signed());
            query.execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Deletes those of a user's secrets whose names start with `prefix`. Whether there were any.
    pub async fn forget_secrets(&self, user_id: &str, prefix: &str) -> Result<bool, DbError> {
        let sql = "DELETE FROM stored_secrets WHERE user_id = $1 AND substr(name, 1, length($2)) = $2";
        Ok(sqlx::query(sql).bind(user_id).bind(prefix).execute(&self.pool).await?.rows_affected() > 0)
    }
}
